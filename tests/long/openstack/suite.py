"""Real Slurm and our broker, holding a credential made from our printed rules, use real Nova.

The fake hypervisor runs no system, so no node ever joins: a job wakes a server, and is cancelled.
"""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from cloud import IMAGE, NETWORK, ROOT, Cloud, call, wait_until

CONFIG = """install_id = "real0001"
[cloud.campus]
kind = "openstack"
credentials = "/replaced/clouds.yaml"
[pool.small]
cpus = 1
memory = "256M"
max_machines = 4
rate = 0.20
[[pool.small.source]]
name = "nova"
cloud = "campus"
price = 0.10
"""
CREATING = f'kind = "on-demand"\nflavor = "1"\nimage = "{IMAGE}"\nnetworks = ["{NETWORK}"]'


def listing(server, release):
    return f'kind = "listed"\nrelease = "{release}"\nservers = ["{server}"]'


class RealOpenStack(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory(prefix="capacity-openstack-"))
        cls.cloud = Cloud(Path(folder), cls.addClassCleanup)
        cls.stranger = cls.cloud.make_server("stranger")

    def tearDown(self):
        self.cloud.set_host("enabled")
        self.cloud.set_quota(10)
        self.assertEqual(self.cloud.servers()[self.stranger]["status"], "ACTIVE")

    def up(self, source):
        """Starts a sandbox, and points its credentials at the real cloud before the broker runs."""
        self.work = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="capacity-")))
        self.work.chmod(0o755)
        (self.work / "given.toml").write_text(CONFIG + source)
        sandbox = ROOT / "build/bin/capacity-sandbox"
        options = ["--config", "given.toml", "--no-broker", "--owner", str(os.getpid())]
        subprocess.run([sandbox, "up", "box", *options], cwd=self.work, check=True, capture_output=True)
        self.addCleanup(subprocess.run, [sandbox, "down", self.work / "box"], check=True)
        self.credential = self.cloud.make_credential(json.loads(self.sh("scapacity policy campus")))
        self.use(self.credential)
        self.sh("capacity-sandbox broker box start")

    def use(self, credential):
        (self.work / "box/state/credentials/campus/clouds.yaml").write_text(
            "clouds:\n  campus:\n    auth_type: v3applicationcredential\n    auth:\n"
            f"      auth_url: {self.cloud.keystone}\n"
            f"      application_credential_id: '{credential['id']}'\n"
            f"      application_credential_secret: '{credential['secret']}'\n"
        )

    def sh(self, script):
        command = ["bash", "-c", ". box/env && " + script]
        done = subprocess.run(command, cwd=self.work, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, script + "\n" + done.stdout + done.stderr)
        return done.stdout.strip()

    def submit(self, nodes=1):
        return self.sh(f"sbatch --parsable -p small -N{nodes} -t 10 --wrap true")

    def wait_for_reason(self, job, words):
        try:
            wait_until(f"why says {words}", lambda: words in self.sh(f"scapacity why {job}"))
        except TimeoutError as error:
            self.fail(f"{error}:\n" + self.sh(f"scapacity why {job}; tail -20 box/log/capacityd.log"))

    def ours(self):
        return [s for s in self.cloud.servers().values() if s["name"].startswith("cap-real0001-")]

    def test_a_listed_server_is_shelved_and_unshelved(self):
        server = self.cloud.make_server("listed")
        self.up(listing(server, "shelve"))
        self.assertNotIn("credential has", self.sh("scapacity check"))
        self.cloud.wait_for(server, "SHELVED_OFFLOADED")
        self.cloud.set_host("disabled")
        job = self.submit()
        self.wait_for_reason(job, "has an error in schedule_instances")
        self.cloud.set_host("enabled")
        self.wait_for_reason(job, "granted")
        self.cloud.wait_for(server, "ACTIVE")
        self.sh(f"scancel {job}")
        self.cloud.wait_for(server, "SHELVED_OFFLOADED")

    def test_a_listed_server_is_stopped_and_started(self):
        server = self.cloud.make_server("listed")
        self.up(listing(server, "stop"))
        self.cloud.wait_for(server, "SHUTOFF")
        job = self.submit()
        self.wait_for_reason(job, "granted")
        self.cloud.wait_for(server, "ACTIVE")
        self.sh(f"scancel {job}")
        self.cloud.wait_for(server, "SHUTOFF")

    def test_servers_wait_for_quota_and_a_host_and_are_created_and_deleted(self):
        self.up(CREATING)
        self.assertIn("flavor m1.tiny has 1 CPUs", self.sh("scapacity check"))
        self.cloud.set_quota(len(self.cloud.servers()) + 1)
        job = self.submit(nodes=2)
        self.wait_for_reason(job, "over quota).\nnova says: HTTP 403: Quota exceeded for instances")
        self.assertEqual(self.ours(), [])
        self.cloud.set_host("disabled")
        self.cloud.set_quota(10)
        self.wait_for_reason(job, "out of stock).\nnova says: No valid host was found")
        self.cloud.set_host("enabled")
        self.wait_for_reason(job, "granted")
        self.assertEqual([server["status"] for server in self.ours()], ["ACTIVE"] * 2)
        wait_until("status has an address", lambda: "127.255.0.2" in self.sh("scapacity status --json"))
        self.sh(f"scancel {job}")
        wait_until("our servers are deleted", lambda: not self.ours())

    def test_keystone_enforces_the_printed_rules_and_check_says_what_is_wrong(self):
        server = self.cloud.make_server("listed")
        self.up(listing(server, "stop"))
        identity = {"methods": ["application_credential"], "application_credential": self.credential}
        token = self.cloud.log_in(identity)[0]
        for method, path, body, status in (
            ("GET", f"/servers/{server}", None, 200),
            ("DELETE", f"/servers/{server}", None, 401),
            ("GET", f"/servers/{self.stranger}", None, 401),
            ("POST", f"/servers/{self.stranger}/action", {"os-stop": None}, 401),
            ("GET", "/servers/detail", None, 401),
            ("POST", "/servers", {"server": {}}, 401),
        ):
            self.assertEqual(call(method, self.cloud.nova + path, token, body)[0], status, path)

        only_limits = [{"service": "compute", "method": "GET", "path": "/v2.1/limits"}]
        for credential, words in (
            ({**self.credential, "secret": "wrong"}, "its secret is wrong"),
            ({**self.credential, "id": "0" * 32}, "or it was deleted"),
            (self.cloud.make_credential(only_limits), "the secret is good, but"),
            (self.cloud.make_credential([]), "has no access rules"),
        ):
            self.use(credential)
            said = self.sh("scapacity check 2>&1 || true")
            self.assertIn(words, said)
            self.assertNotIn(self.credential["secret"], said)


if __name__ == "__main__":
    unittest.main()
