import urllib.error
import urllib.request

import psutil
import pytest


@pytest.mark.agents("opencode")
async def test_opencodes_port_needs_a_password(agent, runtime, scripted):
    async with runtime.open(agent, **scripted([]).options(agent)):
        sockets = [each for child in psutil.Process().children(recursive=True) for each in child.net_connections()]
        [port] = {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
        with pytest.raises(urllib.error.HTTPError, match="401") as refusal:
            urllib.request.urlopen(f"http://127.0.0.1:{port}/session", timeout=30)
        refusal.value.close()
