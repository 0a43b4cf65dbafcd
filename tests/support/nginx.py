"""nginx on loopback, ending TLS in front of some gateways and taking them in turn."""

import os
import socket
import subprocess
from contextlib import contextmanager
from unittest.mock import patch

from tests.support.processes import eventually
from tests.support.requirements import program

ADDRESS = "127.0.0.2"
"""Where its connections to the gateways come from, so that they differ from a client's."""
_CERTIFICATE = (
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -days 1 "
    "-subj /CN=gateway -addext subjectAltName=IP:127.0.0.1"
)
_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    upstream regleta {{ {servers} }}
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate cert.pem;
        ssl_certificate_key key.pem;
        location / {{
            proxy_pass http://regleta;
            proxy_bind {address};
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
            proxy_buffering off;
            proxy_read_timeout 1h;
        }}
    }}
}}
"""


@contextmanager
def tls_proxy(folder, port, gateways):
    """Gives the path of its certificate."""
    with patch.dict(os.environ, PATH=f"{os.environ['PATH']}:/usr/sbin"):
        nginx = program("nginx")
    subprocess.run([program("openssl"), *_CERTIFICATE.split()], cwd=folder, check=True, capture_output=True)
    servers = " ".join(f"server {it.base.removeprefix('http://')};" for it in gateways)
    (folder / "nginx.conf").write_text(_CONFIG.format(servers=servers, port=port, address=ADDRESS))
    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:

        def listens():
            assert process.poll() is None, "nginx did not start"
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            eventually(listens)
            yield folder / "cert.pem"
        finally:
            process.kill()
