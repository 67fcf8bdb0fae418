"""Holds recorded exchanges against botocore's service models. It sends nothing.

It reads a JSON list of exchanges, and prints a list with the faults of each, one to a line.
"""

import datetime
import functools
import json
import re
import sys
import urllib.parse
import xml.etree.ElementTree as xml

import botocore.session

FORMS = {"integer": r"-?\d+", "long": r"-?\d+", "boolean": "true|false"}
FORMS["double"] = FORMS["float"] = r"-?\d+(\.\d+)?"
JSON_TYPES = {"string": str, "boolean": bool, "integer": int, "long": int, "double": (int, float)}


@functools.cache
def model_of(service):
    return botocore.session.get_session().get_service_model(service)


def scalar_faults(where, text, shape):
    kind, rules = shape.type_name, shape.metadata
    if kind in FORMS and not re.fullmatch(FORMS[kind], text):
        yield f"{where} is no {kind}"
        return
    if kind == "timestamp":
        try:
            datetime.datetime.strptime(re.sub(r"\.\d+", "", text), "%Y-%m-%dT%H:%M:%S%z")
        except ValueError:
            yield f"{where} is no timestamp"
    if "enum" in rules and text not in rules["enum"]:
        yield f"{where} may not be {text!r}"
    if "min" in rules or "max" in rules:
        size = len(text) if kind == "string" else float(text)
        if not rules.get("min", size) <= size <= rules.get("max", size):
            yield f"{where} is out of range"
    # The pattern of PlacementGroupArn has a "^" in its middle, which nothing could match.
    if "pattern" in rules and not re.fullmatch(rules["pattern"].replace("/^", "/"), text):
        yield f"{where} does not match its pattern"


def parameter_name(name, shape, protocol):
    location = shape.serialization.get("name", name)
    if protocol != "ec2":
        return location
    return shape.serialization.get("queryName", location[0].upper() + location[1:])


def parameter_faults(where, fields, shape, protocol):
    """Takes out of `fields` each parameter that the shape accounts for."""

    def has(name):
        return any(key == name or key.startswith(name + ".") for key in fields)

    if shape.type_name == "structure":
        for name, member in shape.members.items():
            inner = f"{where}.{parameter_name(name, member, protocol)}".lstrip(".")
            if has(inner + ".1" if member.type_name == "list" else inner):
                yield from parameter_faults(inner, fields, member, protocol)
            elif name in shape.required_members:
                yield f"the request lacks {inner}"
    elif shape.type_name == "list":
        number = 1
        while has(f"{where}.{number}"):
            yield from parameter_faults(f"{where}.{number}", fields, shape.member, protocol)
            number += 1
    elif where in fields:
        yield from scalar_faults(where, fields.pop(where), shape)


def tag_of(element):
    return element.tag.rpartition("}")[2]


def element_faults(element, shape):
    where, tags = tag_of(element), [tag_of(child) for child in element]
    if shape.type_name in ("structure", "list") and (element.text or "").strip():
        yield f"{where} holds text"
    if shape.type_name == "structure":
        names = {m.serialization.get("name", name): name for name, m in shape.members.items()}
        for tag, name in names.items():
            if name in shape.required_members and tag not in tags:
                yield f"{where} lacks {tag}"
        for tag, child in zip(tags, element):
            if tag not in names or tags.count(tag) > 1:
                yield f"{where} has the repeated or unknown element {tag}"
            else:
                yield from element_faults(child, shape.members[names[tag]])
    elif shape.type_name == "list":
        wanted = shape.member.serialization.get("name", "member")
        for tag, child in zip(tags, element):
            if tag != wanted:
                yield f"{where} holds {tag}, not {wanted}"
            yield from element_faults(child, shape.member)
    elif tags:
        yield f"{where} holds elements"
    else:
        yield from scalar_faults(where, element.text or "", shape)


def json_faults(where, value, shape):
    if shape.type_name == "structure" and isinstance(value, dict):
        yield from (f"{where} lacks {name}" for name in shape.required_members if name not in value)
        for name, member in value.items():
            if name in shape.members:
                yield from json_faults(name, member, shape.members[name])
            else:
                yield f"{where} has the unknown member {name}"
    elif isinstance(value, JSON_TYPES.get(shape.type_name, ())):
        text = value if isinstance(value, str) else json.dumps(value)
        yield from scalar_faults(where, text, shape)
    else:
        yield f"{where} is no {shape.type_name}"


def json_exchange_faults(exchange, model, operation):
    if exchange["target"] != f"{model.metadata['targetPrefix']}.{operation.name}":
        yield "the target is wrong"
    yield from json_faults("the request", json.loads(exchange["request"]), operation.input_shape)
    reply = json.loads(exchange["reply"])
    if exchange["status"] == 200:
        yield from json_faults("the reply", reply, operation.output_shape)
    elif reply.get("__type") not in [error.name for error in operation.error_shapes]:
        yield "the error is not one of this call's"


def query_exchange_faults(exchange, model, operation):
    protocol = model.metadata["protocol"]
    pairs = urllib.parse.parse_qsl(exchange["request"], keep_blank_values=True)
    fields = dict(pairs)
    if len(fields) != len(pairs):
        yield "a parameter is repeated"
    if (fields.pop("Action"), fields.pop("Version")) != (operation.name, model.api_version):
        yield "the action or version is wrong"
    yield from parameter_faults("", fields, operation.input_shape, protocol)
    yield from (f"unknown parameter {name}" for name in fields)

    root = xml.fromstring(exchange["reply"])
    if exchange["status"] != 200:
        # The models list none of EC2's error codes, so only the envelope can be checked.
        if root.find("Errors/Error/Code" if protocol == "ec2" else "{*}Error/{*}Code") is None:
            yield "the error has no code"
        return
    if tag_of(root) != operation.name + "Response":
        yield f"the reply is a {tag_of(root)}"
    if wrapper := operation.output_shape.serialization.get("resultWrapper"):
        root = root.find("{*}" + wrapper)
    else:
        root.remove(root.find("{*}requestId"))
    yield from element_faults(root, operation.output_shape)


def faults_of(exchange):
    model = model_of(exchange["service"])
    check = json_exchange_faults if exchange["target"] else query_exchange_faults
    return "\n".join(check(exchange, model, model.operation_model(exchange["action"])))


with open(sys.argv[1], encoding="utf-8") as file:
    json.dump([faults_of(exchange) for exchange in json.load(file)], sys.stdout)
