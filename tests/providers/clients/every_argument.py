"""Prints an overrides file with one entry for each argument in botocore's model of RunInstances."""

import json
import sys

import botocore.session

SCALARS = {"string": "a b&c=é", "integer": 7, "long": 7, "boolean": True, "timestamp": 1798761600}


def example(shape):
    if shape.type_name == "structure":
        return {name: example(member) for name, member in shape.members.items()}
    if shape.type_name == "list":
        return [example(shape.member)] * 2
    return SCALARS[shape.type_name]


model = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances")
arguments = example(model.input_shape)
del arguments["MinCount"], arguments["MaxCount"]
json.dump({"every": {name: {name: value} for name, value in arguments.items()}}, sys.stdout)
