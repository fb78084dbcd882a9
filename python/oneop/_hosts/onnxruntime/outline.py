"""Lists a model's nodes with protobuf alone, since one who only runs models may lack onnx."""

import functools
from collections.abc import Iterator
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

# The few fields of onnx.proto that lead to nodes: each one's number, and its message or None for
# text. All are read as repeated, which the wire format allows.
_FIELDS: dict[str, dict[str, tuple[int, str | None]]] = {
    "Model": {"graphs": (7, "Graph"), "functions": (25, "Function")},
    "Graph": {"nodes": (1, "Node")},
    "Function": {"nodes": (7, "Node")},
    "Node": {"op_type": (4, None), "attributes": (5, "Attribute"), "domain": (7, None)},
    "Attribute": {"name": (1, None), "graph": (6, "Graph"), "graphs": (11, "Graph")},
}


@functools.cache
def _model_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="outline.proto")
    for name, fields in _FIELDS.items():
        declared = file.message_type.add(name=name).field
        for member, (number, inner) in fields.items():
            kind = {"type_name": f".{inner}"} if inner else {"type": field.TYPE_BYTES}
            declared.add(name=member, number=number, label=field.LABEL_REPEATED, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))


def _text(repeats: list[bytes]) -> str:
    return repeats[-1].decode(errors="backslashreplace") if repeats else ""


def nodes(content: bytes) -> Iterator[tuple[str, str, list[str]]]:
    """Each node's domain, type and attribute names. A file in the .ort format gives none."""
    try:
        model = _model_class().FromString(content)
    except message.DecodeError:
        return
    pending = [*model.graphs, *model.functions]
    while pending:
        for node in pending.pop().nodes:
            pending += [graph for item in node.attributes for graph in (*item.graph, *item.graphs)]
            yield _text(node.domain), _text(node.op_type), [_text(a.name) for a in node.attributes]
