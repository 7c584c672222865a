"""A rediss:// broker is used only if its certificate is trusted and has its host name."""

import shutil
import subprocess

import pytest
from quick_runs import find_free_port
from redis import Redis
from study_files import create_job

from nicheboard.analysis import InputError
from nicheboard.analysis.jobs.broker import send_job, validate_broker
from nicheboard.analysis.jobs.state import JobState


@pytest.fixture(scope="module")
def tls_broker(tmp_path_factory):
    """The port of a Redis whose self-signed certificate is for 127.0.0.1, and that certificate."""
    if not shutil.which("openssl"):
        pytest.skip("needs OpenSSL")
    directory, port = tmp_path_factory.mktemp("tls"), find_free_port()
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        "-out certificate.pem -subj /CN=broker -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(request.split(), cwd=directory, check=True, capture_output=True)
    command = (
        f"redis-server --bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no "
        "--tls-cert-file certificate.pem --tls-key-file key.pem"
    )
    with subprocess.Popen(command.split(), cwd=directory, stdout=subprocess.PIPE) as server:
        try:
            if not any(b"Ready to accept" in line for line in server.stdout):
                pytest.skip("needs Redis with TLS")
            yield port, directory / "certificate.pem"
        finally:
            server.kill()


@pytest.mark.parametrize("query", ["", "?ssl_ciphers=HIGH"])
def test_validate_broker_rejects_an_untrusted_certificate(tls_broker, query):
    with pytest.raises(InputError, match=r"cannot be verified \(self.signed certificate\)"):
        validate_broker(f"rediss://127.0.0.1:{tls_broker[0]}/0{query}")


def test_validate_broker_rejects_a_certificate_of_another_host(tls_broker):
    port, certificate = tls_broker
    with pytest.raises(InputError, match=r"cannot be verified \(Hostname mismatch"):
        validate_broker(f"rediss://localhost:{port}/0?ssl_ca_certs={certificate}")


@pytest.mark.parametrize("query", ["ssl_cert_reqs=none", "ssl_check_hostname=false"])
def test_validate_broker_rejects_an_address_that_disables_verification(tls_broker, query):
    with pytest.raises(InputError, match="always verified"):
        validate_broker(f"rediss://127.0.0.1:{tls_broker[0]}/0?{query}")


def test_send_job_reaches_a_broker_of_a_private_authority(tls_broker, tmp_path):
    port, certificate = tls_broker
    url = f"rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}&ssl_cert_reqs=required"
    job = create_job(tmp_path, JobState(brokered=True), output_directory=tmp_path)
    send_job(url, job)
    with Redis.from_url(url) as client:
        assert client.llen("nicheboard") == 1
