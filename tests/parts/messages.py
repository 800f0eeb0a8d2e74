"""Remote write messages made by the protobuf library, to hold the hand-written codec against."""

import cramjam
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

SCHEMA = """
name: "remote.proto"  syntax: "proto3"
message_type { name: "Label"
  field { name: "name" number: 1 type: TYPE_BYTES }
  field { name: "value" number: 2 type: TYPE_BYTES } }
message_type { name: "Sample"
  field { name: "value" number: 1 type: TYPE_DOUBLE }
  field { name: "timestamp" number: 2 type: TYPE_INT64 } }
message_type { name: "TimeSeries"
  field { name: "labels" number: 1 label: LABEL_REPEATED type_name: "Label" }
  field { name: "samples" number: 2 label: LABEL_REPEATED type_name: "Sample" }
  field { name: "exemplars" number: 3 label: LABEL_REPEATED type: TYPE_BYTES }
  field { name: "histograms" number: 4 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "WriteRequest"
  field { name: "timeseries" number: 1 label: LABEL_REPEATED type_name: "TimeSeries" }
  field { name: "metadata" number: 3 label: LABEL_REPEATED type: TYPE_BYTES } }
"""

_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
WriteRequest = message_factory.GetMessageClass(_pool.FindMessageTypeByName("WriteRequest"))


def request(series):
    """A message from pairs of labels and (time, value) samples."""
    message = WriteRequest()
    for labels, samples in series:
        one = message.timeseries.add()
        for name, value in sorted(labels.items()):
            one.labels.add(name=name.encode(), value=value.encode(errors="surrogateescape"))
        for at, value in samples:
            one.samples.add(timestamp=round(at * 1000), value=value)
    return message


def compressed(message):
    return bytes(cramjam.snappy.compress_raw(message.SerializeToString()))


def parsed(body):
    return WriteRequest.FromString(bytes(cramjam.snappy.decompress_raw(body)))
