"""Prints botocore's parameters for each entry of an overrides file. It sends nothing."""

import json
import sys

import botocore.handlers
import botocore.serialize
import botocore.session

operation = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances")
serializer = botocore.serialize.create_serializer("ec2")  # it validates, too
encoded = {}
with open(sys.argv[1], encoding="utf-8") as file:
    for queue, resources in json.load(file).items():
        for resource, arguments in resources.items():
            request = {"MinCount": 1, "MaxCount": 1, **arguments}
            botocore.handlers.base64_encode_user_data(request)
            body = serializer.serialize_to_request(request, operation)["body"]
            for name in ("Action", "Version", "MinCount", "MaxCount"):
                del body[name]
            encoded[f"{queue}/{resource}"] = {name: str(value) for name, value in body.items()}
json.dump(encoded, sys.stdout)
