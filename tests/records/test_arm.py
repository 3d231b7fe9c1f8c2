import pytest

from fairtrial.records.arm import Provider


@pytest.mark.parametrize(
    "url", ["http://localhost:PORT/v1", "http://a:99999", "http://[::1", "a.b"]
)
def test_a_url_that_cannot_be_used_is_refused(url):
    with pytest.raises(ValueError, match="is not a URL"):
        Provider(base_url=url)
