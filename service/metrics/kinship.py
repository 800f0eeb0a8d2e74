"""What a series' labels say of where it comes from, and of which others are like it."""

import re
from collections.abc import Mapping
from hashlib import blake2b
from typing import NamedTuple

import orjson

from adesn.service.metrics.labels import NAME

POD_LABELS = ("pod", "pod_name", "kubernetes_pod_name", "k8s_pod_name")
# These name something that is expected to come and go.
PASSING_LABELS = (*POD_LABELS, "k8s_pod_uid", "service_instance_id", "container_id")
INSTANCE_LABELS = (*PASSING_LABELS, "instance", "host", "hostname", "host_name", "node")
# A process that restarts is a new instance. Its number names nothing, since hosts share them.
_PROCESS_LABELS = ("process_pid", "process_parent_pid")
_SERVICE_NAMES = (
    "service",
    "app",
    "application",
    "deployment",
    "service_name",
    "k8s_deployment_name",
)
SERVICE_LABELS = (
    *_SERVICE_NAMES,
    *("job", "cluster", "namespace", "container", "service_namespace", "k8s_namespace_name"),
)
# These differ between pods of one workload, or between its releases.
_INCIDENTAL = frozenset(
    "id name uid image version service_version pod_template_hash controller_revision_hash"  # noqa: SIM905
    " pod_ip k8s_pod_ip k8s_node_name k8s_replicaset_name".split()
)
_OF_INSTANCE = frozenset((*INSTANCE_LABELS, *_PROCESS_LABELS))
# What Kubernetes adds to a workload's name: one part, and before it any that look generated.
_POD_SUFFIX = re.compile(r"(-([bcdfghj-np-tv-xz]{5,}|[a-z]*\d[a-z\d]*))*-[^-]*$")


class Kinship(NamedTuple):
    """Hashes of labels."""

    service: int
    instance: int
    metric: int
    kin: int  # The same measurement, of any instance of the same workload.
    passing: bool


def digest(key: bytes) -> int:
    return int.from_bytes(blake2b(key, digest_size=8).digest())


def identify(labels: Mapping[str, str]) -> Kinship:
    service = [labels.get(name) for name in SERVICE_LABELS]
    instance = [labels.get(name) for name in INSTANCE_LABELS]
    passing, pods = any(instance[: len(PASSING_LABELS)]), instance[: len(POD_LABELS)]
    instance += [labels[name] for name in _PROCESS_LABELS if name in labels]
    # Under one job, as with the kubelet's metrics, only a pod's name may tell workloads apart.
    service += [pod.partition("-")[0] for pod in pods if pod and "-" in pod]
    own = orjson.dumps(service if any(service) or any(instance) else labels)
    alike = [
        pair
        for pair in labels.items()
        if pair[0] not in _OF_INSTANCE and not (passing and pair[0] in _INCIDENTAL)
    ]
    workloads = [_POD_SUFFIX.sub("", pod[:253]) for pod in pods if pod and "-" in pod]
    metric, kin = labels.get(NAME, "").encode(), orjson.dumps([alike, workloads])
    return Kinship(
        digest(own), digest(own + orjson.dumps(instance)), digest(metric), digest(kin), passing
    )


def naming_labels(labels: Mapping[str, str]) -> list[str]:
    """Those that name its service or instance. A job does only where nothing narrower does."""
    found = [name for name in (*_SERVICE_NAMES, *INSTANCE_LABELS, "session") if name in labels]
    return found or [name for name in ("job",) if name in labels]
