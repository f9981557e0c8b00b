"""TLS and mutual TLS, on both ports."""

import ssl

import httpx
import pytest
import trustme
from temporalio.client import Client, TLSConfig

import perdure
from perdure.core.errors import InvalidArgument
from perdure.runtime import Embedded
from perdure.server import Server, ServerTls
from tests.server.support import DEFAULT, new_key


@pytest.fixture
def pem(tmp_path):
    """The files of an authority, of the server and a client that it signed, and of a stranger."""
    authority, other = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, signer in (("server", authority), ("client", authority), ("stranger", other)):
        issued = signer.issue_cert("127.0.0.1", f"{name}.example")
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    return tmp_path


def secure_server(db, pem, mutual=False):
    tls = ServerTls(pem / "server.pem", pem / "server.key", pem / "ca.pem" if mutual else None)
    return Server(Embedded(db), port=0, http_port=0, tls=tls)


async def https_status(server, pem, name=None):
    context = ssl.create_default_context(cafile=pem / "ca.pem")
    if name:
        context.load_cert_chain(pem / f"{name}.pem", pem / f"{name}.key")
    async with httpx.AsyncClient(verify=context, trust_env=False, timeout=60) as http:
        return (await http.get(server.http_url + DEFAULT)).status_code


def temporal_client(server, pem, name=None, **options):
    own = [(pem / f"{name}.{part}").read_bytes() if name else None for part in ("pem", "key")]
    tls = TLSConfig((pem / "ca.pem").read_bytes(), client_cert=own[0], client_private_key=own[1])
    return Client.connect(server.address, tls=tls, **options)


async def test_both_ports_speak_tls_and_still_ask_for_keys(db, pem):
    secret = await new_key(db)
    async with secure_server(db, pem) as server:
        client = await temporal_client(server, pem, api_key=secret)

        assert (await client.count_activities()).count == 0
        assert await https_status(server, pem) == 401


async def test_mutual_tls_lets_in_only_the_authoritys_clients(db, pem):
    async with secure_server(db, pem, mutual=True) as server:
        client = await temporal_client(server, pem, "client")

        assert (await client.count_activities()).count == 0
        assert await https_status(server, pem, "client") == 200
        for name in (None, "stranger"):
            with pytest.raises((httpx.TransportError, ssl.SSLError)):
                await https_status(server, pem, name)
            with pytest.raises(RuntimeError, match="Failed client connect"):
                await temporal_client(server, pem, name)


async def test_native_client_takes_its_certificates_as_options(db, pem):
    def tls(name, **more):
        own = {"cert": pem / f"{name}.pem", "key": pem / f"{name}.key"}
        return perdure.Tls(**{"ca": pem / "ca.pem", **own, **more})

    async with secure_server(db, pem, mutual=True) as server:
        async with perdure.connect(
            server.url, tls=tls("client", server_name="server.example")
        ) as c:
            assert await c.count() == 0
        for wrong in (tls("stranger"), tls("client", ca=None), tls("client", server_name="other")):
            with pytest.raises(perdure.Unavailable):
                await perdure.connect(server.url, tls=wrong).__aenter__()
        with pytest.raises(perdure.Unavailable):
            await perdure.connect(f"grpc://{server.address}").__aenter__()


async def test_native_client_takes_everything_from_the_environment(db, pem, monkeypatch):
    secret = await new_key(db)
    async with secure_server(db, pem, mutual=True) as server:
        monkeypatch.setenv("PERDURE_URL", server.url)
        monkeypatch.setenv("PERDURE_API_KEY", f"{secret}\r\n")
        for name, file in (
            ("CA", "ca.pem"),
            ("CLIENT_CERT", "client.pem"),
            ("CLIENT_KEY", "client.key"),
        ):
            monkeypatch.setenv(f"PERDURE_TLS_{name}", str(pem / file))

        async with perdure.connect() as client:
            assert await client.count() == 0


def test_tls_that_would_not_be_used_is_refused(pem):
    with pytest.raises(InvalidArgument, match="grpcs://"):
        perdure.connect("grpc://127.0.0.1", tls=perdure.Tls())
    with pytest.raises(InvalidArgument, match="both"):
        perdure.connect("grpcs://127.0.0.1", tls=perdure.Tls(cert=pem / "client.pem"))


async def test_files_from_a_windows_editor_work(db, pem):
    for file in [*pem.glob("*.pem"), *pem.glob("*.key")]:
        if file.stem in ("server", "ca"):
            file.with_suffix(file.suffix + "w").write_text(
                file.read_text(), "utf-8-sig", newline="\r\n"
            )
    tls = ServerTls(pem / "server.pemw", pem / "server.keyw", pem / "ca.pemw")

    async with Server(Embedded(db), port=0, http_port=0, tls=tls) as server:
        assert await https_status(server, pem, "client") == 200
        assert await temporal_client(server, pem, "client")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (("server.pem", "missing.key"), "cannot read .*missing.key"),
        (("server.pem", "client.key"), "not a certificate and its private key"),
        (("server.key", "server.pem"), "not a certificate and its private key"),
        (("server.pem", "server.key", "client.key"), "holds no certificate"),
        (("server.pem", "empty"), "not a PEM file"),
    ],
)
async def test_wrong_file_is_named(db, pem, files, cause):
    (pem / "empty").touch()

    with pytest.raises(InvalidArgument, match=cause):
        await Server(Embedded(db), port=0, tls=ServerTls(*(pem / f for f in files))).__aenter__()
