"""Starts Keystone and Nova on loopback, and acts as their administrator."""

import grp
import json
import os
import pwd
import secrets
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TREE = ROOT / ".deps/openstack"
IMAGE = "155d900f-4e14-4e4c-a73d-069cbf4541e6"  # both from Nova's own fixtures
NETWORK = "3cb9bc59-5699-4588-a4b1-b87f96708bc6"

opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(what, condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(0.5)


def call(method, url, token=None, body=None):
    headers = {"Content-Type": "application/json", "OpenStack-API-Version": "compute 2.73"}
    if token:
        headers["X-Auth-Token"] = token
    data = None if body is None else json.dumps(body).encode()
    try:
        reply = opener.open(urllib.request.Request(url, data, headers, method=method), timeout=120)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.headers, json.loads(reply.read() or "null")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cloud:
    def __init__(self, folder, cleanup):
        self.folder = folder
        self.cleanup = cleanup
        self.password = secrets.token_hex()
        self.environment = {
            "PATH": "/usr/bin:/bin",
            "PYTHONPATH": str(TREE / "usr/lib/python3/dist-packages"),
            "OS_KEYSTONE_CONFIG_DIR": str(folder),
        }
        self.start_keystone()
        self.start_nova()

    def serve(self, name, port, *arguments):
        log = self.folder / f"{name}.log"
        with log.open("w") as out:
            server = subprocess.Popen(
                [sys.executable, *arguments], env=self.environment, stdout=out, stderr=out
            )
        self.cleanup(server.wait)
        self.cleanup(server.kill)

        def listening():
            if server.poll() is not None:
                raise RuntimeError(f"{name} exited:\n{log.read_text()[-4000:]}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(f"{name} listens", listening)

    def start_keystone(self):
        port = free_port()
        self.keystone = f"http://127.0.0.1:{port}/v3"
        config = self.folder / "keystone.conf"
        config.write_text(
            f"[database]\nconnection = sqlite:///{self.folder}/keystone.db\n"
            f"[fernet_tokens]\nkey_repository = {self.folder}/keys\n"
            f"[fernet_receipts]\nkey_repository = {self.folder}/keys\n"
            "[identity]\npassword_hash_rounds = 4\n"
        )
        # Writes fail as locked in any other mode.
        sqlite3.connect(self.folder / "keystone.db").execute("PRAGMA journal_mode=WAL")
        user, group = pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name
        manage = [sys.executable, TREE / "usr/bin/keystone-manage", "--config-file", config]
        for command in (
            "db_sync",
            f"fernet_setup --keystone-user {user} --keystone-group {group}",
            f"bootstrap --bootstrap-password {self.password} --bootstrap-region-id RegionOne "
            f"--bootstrap-public-url {self.keystone} --bootstrap-internal-url {self.keystone}",
        ):
            subprocess.run(
                manage + command.split(), env=self.environment, check=True, capture_output=True
            )
        wsgi = TREE / "usr/bin/keystone-wsgi-public"
        self.serve("keystone", port, wsgi, "--host", "127.0.0.1", "--port", str(port))

        default = {"domain": {"id": "default"}}
        user = {"name": "admin", "password": self.password, **default}
        self.token, issued = self.log_in(
            {"methods": ["password"], "password": {"user": user}},
            scope={"project": {"name": "admin", **default}},
        )
        self.user, self.project = issued["user"]["id"], issued["project"]["id"]

    def start_nova(self):
        port = free_port()
        self.nova = f"http://127.0.0.1:{port}/v2.1"
        service = self.admin("POST", self.keystone + "/services", {"service": {"type": "compute"}})
        endpoint = {"interface": "public", "region_id": "RegionOne", "url": self.nova}
        endpoint["service_id"] = service["service"]["id"]
        self.admin("POST", self.keystone + "/endpoints", {"endpoint": endpoint})
        paste = self.folder / "api-paste.ini"
        paste.write_text(
            (TREE / "usr/share/nova-common/api-paste.ini")
            .read_text()
            .replace(
                "[filter:authtoken]\n",
                f"[filter:authtoken]\nauth_type = password\nauth_url = {self.keystone}\n"
                f"www_authenticate_uri = {self.keystone}\nusername = admin\n"
                f"password = {self.password}\nproject_name = admin\nuser_domain_id = default\n"
                "project_domain_id = default\nservice_type = compute\n",
            )
        )
        self.serve("nova", port, Path(__file__).with_name("nova_server.py"), str(port), paste)
        self.token = self.log_in(  # one whose catalog has Nova
            {"methods": ["token"], "token": {"id": self.token}},
            scope={"project": {"id": self.project}},
        )[0]

    def log_in(self, identity, **scope):
        body = {"auth": {"identity": identity, **scope}}
        status, headers, reply = call("POST", self.keystone + "/auth/tokens", body=body)
        assert status == 201, reply
        return headers["X-Subject-Token"], reply["token"]

    def admin(self, method, url, body=None):
        status, _, reply = call(method, url, self.token, body)
        assert status < 300, (method, url, reply)
        return reply

    def make_credential(self, rules):
        asked = {"name": secrets.token_hex(), "roles": [{"name": "member"}], "access_rules": rules}
        url = f"{self.keystone}/users/{self.user}/application_credentials"
        made = self.admin("POST", url, {"application_credential": asked})["application_credential"]
        return {"id": made["id"], "secret": made["secret"]}

    def make_server(self, name):
        server = {"name": name, "flavorRef": "1", "imageRef": IMAGE, "networks": "none"}
        made = self.admin("POST", self.nova + "/servers", {"server": server})["server"]["id"]
        self.wait_for(made, "ACTIVE")
        return made

    def servers(self):
        listed = self.admin("GET", self.nova + "/servers/detail")["servers"]
        return {server["id"]: server for server in listed}

    def wait_for(self, server, status):
        def settled():
            now = self.servers()[server]
            return now["status"] == status and now["OS-EXT-STS:task_state"] is None

        wait_until(f"{server} is {status}", settled)

    def set_host(self, status):
        services = self.admin("GET", self.nova + "/os-services?binary=nova-compute")["services"]
        self.admin("PUT", f"{self.nova}/os-services/{services[0]['id']}", {"status": status})

    def set_quota(self, instances):
        quota = {"quota_set": {"instances": instances, "force": True}}
        self.admin("PUT", f"{self.nova}/os-quota-sets/{self.project}", quota)
