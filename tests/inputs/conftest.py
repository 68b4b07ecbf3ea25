import pytest

pytest.register_assert_rewrite("tests.inputs.verbs")


@pytest.fixture(params=["effect", "ols"])
def verb(request):
    return request.param
