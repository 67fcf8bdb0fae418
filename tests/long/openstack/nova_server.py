"""Serves Nova's own API, conductor and scheduler, with one fake hypervisor, behind Keystone.

Usage: nova_server.py PORT API_PASTE_INI
"""

import nova.tests.functional  # noqa: F401  It must come first, to patch in eventlet.

import sys
import unittest
from unittest import mock

import eventlet
import eventlet.wsgi
from nova.api import wsgi
from nova.tests import fixtures
from nova.tests.functional import integrated_helpers

port, api_paste = sys.argv[1:]


class Cloud(integrated_helpers.ProviderUsageBaseTestCase):
    compute_driver = "fake.MediumFakeDriver"

    def setUp(self):
        load = wsgi.Loader.__init__
        mock.patch.object(wsgi.Loader, "__init__", lambda self: load(self, api_paste)).start()
        mock.patch.object(fixtures.OSAPIFixture, "_stub_keystone").start()
        # Slurm may be told a server's address, which must not lead off this machine.
        neutron = fixtures.NeutronFixture
        neutron.subnet_1.update(cidr="127.255.0.0/24", gateway_ip="127.255.0.1")
        neutron.default_port["fixed_ips"][0]["ip_address"] = "127.255.0.2"
        # Its ports belong to a project of its own, and Nova looks for them in Keystone's.
        ports = neutron.list_ports
        neutron.list_ports = lambda *args, tenant_id=None, **filters: ports(*args, **filters)
        super().setUp()

    def runTest(self):
        self._start_compute("host1")
        app = wsgi.Loader().load_app("osapi_compute")
        eventlet.wsgi.server(eventlet.listen(("127.0.0.1", int(port))), app, log=sys.__stderr__)


unittest.TextTestRunner().run(Cloud())
