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
  field { name: "histograms" number: 4 label: LABEL_REPEATED type_name: "Histogram" } }
message_type { name: "Histogram"  oneof_decl { name: "count" }
  field { name: "count_int" number: 1 type: TYPE_UINT64 oneof_index: 0 }
  field { name: "count_float" number: 2 type: TYPE_DOUBLE oneof_index: 0 }
  field { name: "sum" number: 3 type: TYPE_DOUBLE }
  field { name: "positive_deltas" number: 12 label: LABEL_REPEATED type: TYPE_SINT64 }
  field { name: "reset_hint" number: 14 type: TYPE_INT32 }
  field { name: "timestamp" number: 15 type: TYPE_INT64 } }
message_type { name: "Metadata"
  field { name: "type" number: 1 type: TYPE_INT32 }
  field { name: "metric_family_name" number: 2 type: TYPE_STRING } }
message_type { name: "WriteRequest"
  field { name: "timeseries" number: 1 label: LABEL_REPEATED type_name: "TimeSeries" }
  field { name: "metadata" number: 3 label: LABEL_REPEATED type_name: "Metadata" } }
message_type { name: "TimeSeries2"
  field { name: "labels_refs" number: 1 label: LABEL_REPEATED type: TYPE_UINT32 }
  field { name: "samples" number: 2 label: LABEL_REPEATED type_name: "Sample" }
  field { name: "histograms" number: 3 label: LABEL_REPEATED type_name: "Histogram" }
  field { name: "exemplars" number: 4 label: LABEL_REPEATED type: TYPE_BYTES }
  field { name: "metadata" number: 5 type_name: "Metadata" } }
message_type { name: "Request"
  field { name: "symbols" number: 4 label: LABEL_REPEATED type: TYPE_BYTES }
  field { name: "timeseries" number: 5 label: LABEL_REPEATED type_name: "TimeSeries2" } }
"""

_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
WriteRequest = message_factory.GetMessageClass(_pool.FindMessageTypeByName("WriteRequest"))
Request = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Request"))
HEADERS_2 = {
    "content-type": "application/x-protobuf;proto=io.prometheus.write.v2.Request",
    "content-encoding": "snappy",
}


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


def request_2(series, metric_type=0):
    """The same in remote write 2.0."""
    message, symbols = Request(), {"": 0}
    for labels, samples in series:
        one = message.timeseries.add()
        one.metadata.type = metric_type
        for pair in sorted(labels.items()):
            one.labels_refs.extend(symbols.setdefault(text, len(symbols)) for text in pair)
        for at, value in samples:
            one.samples.add(timestamp=round(at * 1000), value=value)
    message.symbols.extend(text.encode(errors="surrogateescape") for text in symbols)
    return message


def compressed(message):
    return bytes(cramjam.snappy.compress_raw(message.SerializeToString()))


def parsed(body):
    return WriteRequest.FromString(bytes(cramjam.snappy.decompress_raw(body)))
