#!/usr/bin/env python3
"""Prints as JSON the operations and models of Microsoft's generated Azure client.

The client is generated from Azure's API description, and keeps its paths, types and constraints.
It is parsed and never run, so it needs none of its dependencies.
"""

import argparse
import ast
import json
import re
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

# The package that has the models, the file that has the operations, and their class.
GROUPS = [
    ("authorization/v2022_04_01", "operations/_permissions_operations.py", "Permissions"),
    ("compute/v2021_07_01", "operations/_gallery_images_operations.py", "GalleryImages"),
    ("compute/v2021_07_01", "operations/_resource_skus_operations.py", "ResourceSkus"),
    ("compute/v2022_08_01", "operations/_availability_sets_operations.py", "AvailabilitySets"),
    ("compute/v2022_08_01", "operations/_usage_operations.py", "Usage"),
    ("compute/v2022_08_01", "operations/_virtual_machines_operations.py", "VirtualMachines"),
    ("network/v2022_07_01", "../operations/_operations.py", "NetworkInterfaces"),
]
SCALARS = {
    "bool": "boolean",
    "duration": "string",
    "float": "number",
    "int": "integer",
    "iso-8601": "string",
    "object": "any",
    "str": "string",
}
# Microsoft no longer adds to this list, and says to ask the subscription for its sizes.
STALE_ENUM = "VirtualMachineSizeTypes"


def assignments(node: ast.ClassDef) -> dict[str, Any]:
    return {
        ast.unparse(line.targets[0]): ast.literal_eval(line.value)
        for line in node.body
        if isinstance(line, ast.Assign)
    }


class Models:
    """One package's models. Each is added to `schemas` when it is first referred to."""

    def __init__(self, root: Path, package: str, schemas: dict[str, Schema]) -> None:
        self.package = package
        self.schemas = schemas
        self.classes = {
            node.name: node
            for file in (root / package / "models").glob("*.py")
            for node in ast.parse(file.read_bytes()).body
            if isinstance(node, ast.ClassDef)
        }

    def schema(self, kind: str, enum: str = "") -> Schema:
        if kind.startswith("["):
            return {"type": "array", "items": self.schema(kind[1:-1], enum)}
        if kind.startswith("{"):
            return {"type": "object", "additionalProperties": self.schema(kind[1:-1], enum)}
        if kind == "str" and enum not in ("", STALE_ENUM):
            return {"type": "string", "enum": list(assignments(self.classes[enum]).values())}
        if kind in SCALARS:
            return {"type": SCALARS[kind]}
        name = f"{self.package}/{kind}"
        if name not in self.schemas:
            # It is entered before its members, because models refer to each other.
            self.schemas[name] = {"type": "object"}
            self.add_members(self.schemas[name], self.classes[kind])
        return {"$ref": name}

    def add_members(self, model: Schema, node: ast.ClassDef) -> None:
        tables = assignments(node)
        # Only the docstring says which strings are enums.
        words = " ".join((ast.get_docstring(node) or "").split())
        enums = dict(re.findall(r":vartype (\w+): (?:\w+\[)?str or ~[\w.]+\.(\w+)", words))
        for attribute, member in tables.get("_attribute_map", {}).items():
            # The client flattens nested objects into keys such as "properties.primary".
            parts = re.split(r"(?<!\\)\.", member["key"])
            *parents, key = [part.replace("\\", "") for part in parts]
            holder = model
            for parent in parents:
                holder = holder.setdefault("properties", {}).setdefault(parent, {"type": "object"})
            schema = self.schema(member["type"], enums.get(attribute, ""))
            rules = tables.get("_validation", {}).get(attribute, {})
            if rules.get("readonly"):
                schema["readOnly"] = True
            if rules.get("required"):
                holder.setdefault("required", []).append(key)
            holder.setdefault("properties", {})[key] = schema


def first(pattern: str, code: str) -> str:
    found = re.search(pattern, code)
    return found[1] if found else ""


def operations_in(file: Path, group: str, models: Models) -> list[Schema]:
    module = ast.parse(file.read_bytes()).body
    named = {
        node.name: node for node in module if isinstance(node, (ast.FunctionDef, ast.ClassDef))
    }
    operations = []
    for method in named[group + "Operations"].body:
        code = ast.unparse(method)
        builder = first(r"(build_\w+_request)\(", code)
        if not builder or not isinstance(method, ast.FunctionDef):
            continue
        built = ast.unparse(named[builder])
        request = first(r"_serialize\.body\(\w+, '(.+?)'\)", code)
        reply = first(r"_deserialize\('(.+?)', pipeline_response\)", code)
        operations.append(
            {
                "name": f"{group}.{method.name.removeprefix('_').removesuffix('_initial')}",
                "method": first(r"HttpRequest\(method='(\w+)'", built),
                "path": first(r"'template_url', '(.+?)'", built),
                "version": first(r"'api-version', '(.+?)'", built),
                "query": re.findall(r"_params\['(.+?)'\] =", built),
                "request": models.schema(request) if request else None,
                "replies": {
                    status: models.schema(reply) if reply and status in ("200", "201") else None
                    for status in first(r"status_code not in \[(.+?)\]", code).split(", ")
                },
            }
        )
    return operations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the client's folder azure/mgmt")
    root = parser.parse_args().root
    schemas: dict[str, Schema] = {}
    packages = {name: Models(root, name, schemas) for name in {group[0] for group in GROUPS}}
    operations = [
        operation
        for package, file, group in GROUPS
        for operation in operations_in(root / package / file, group, packages[package])
    ]
    error = packages["compute/v2022_08_01"].schema("ApiError")
    refusal = {"type": "object", "properties": {"error": error}, "required": ["error"]}
    print(json.dumps({"operations": operations, "error": refusal, "models": schemas}))


if __name__ == "__main__":
    main()
