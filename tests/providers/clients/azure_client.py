"""Drives the stand-in Azure with Microsoft's own client, and prints what that client sees."""

import json
import sys
import time

import requests
from azure.core.credentials import AccessToken
from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.compute.models import VirtualMachine

url, ca_file, principal_file, definition = sys.argv[1:]


class Principal:
    def get_token(self, *scopes, **_):
        with open(principal_file, encoding="utf-8") as file:
            principal = json.load(file)
        form = {
            "grant_type": "client_credentials",
            "client_id": principal["appId"],
            "client_secret": principal["password"],
            "scope": scopes[0],
        }
        login = f"{url}/{principal['tenant']}/oauth2/v2.0/token"
        reply = requests.post(login, form, verify=ca_file, timeout=60).json()
        return AccessToken(reply["access_token"], int(time.time()) + reply["expires_in"])


vms = ComputeManagementClient(
    Principal(),
    "sub-1",
    base_url=url,
    credential_scopes=[f"{url}/.default"],
    connection_verify=ca_file,
    polling_interval=0,
).virtual_machines


def power(name):
    return vms.instance_view("Slurm", name).statuses[-1].code


print("listed", len(list(vms.list("Slurm"))))
vms.begin_start("Slurm", "gpu-2").result()
print(power("gpu-2"))
states = [vm.instance_view.statuses[-1].code for vm in vms.list_all(status_only="true")]
print("running", states.count("PowerState/running"))
try:
    vms.begin_start("Slurm", "gpu-3").result()
except HttpResponseError as error:
    print(error.error.code)
vms.begin_deallocate("Slurm", "gpu-2").result()
print(power("gpu-2"))

# What our provider sent must survive Microsoft's model unchanged: it drops names it does not know.
sent = json.loads(definition)
model = VirtualMachine.deserialize(sent)
print("definition", "understood" if model.serialize() == sent else model.serialize())
print(vms.begin_create_or_update("Slurm", "made", model).result().hardware_profile.vm_size)
vms.begin_delete("Slurm", "made").result()
try:
    vms.get("Slurm", "made")
except ResourceNotFoundError:
    print("deleted")
