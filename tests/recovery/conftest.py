from typing import get_args

import pytest

from gapmend.models.network_settings import MethodName


@pytest.fixture(params=get_args(MethodName))
def method(request):
    return request.param
