from urllib.parse import unquote, urlsplit

import pytest

from fairtrial.environments.servers import usual_variables
from fairtrial.records.service import Service


@pytest.mark.parametrize("password", ["secret", "p@ss", "a/b:c#d?e", "100%25"])
def test_any_password_survives_in_a_servers_url(password):
    service = Service(server="postgres", users={"app": password})
    url = urlsplit(usual_variables(service)["DATABASE_URL"])
    assert (url.username, unquote(url.password), url.hostname) == ("app", password, "127.0.0.1")
