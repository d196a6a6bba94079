"""Registers the protocol's methods. A method's signature checks its calls and yields its schema."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_type_hints

import orjson
from pydantic import BaseModel, TypeAdapter, ValidationError, create_model

from teamster.cli.serve.options import NOT_JSON
from teamster.cli.serve.validation import Strict, main_problem
from teamster.model.errors import InvalidConfiguration, InvalidRequest, TeamsterError

_Function = TypeVar("_Function", bound=Callable[..., Awaitable[Any]])


@dataclass
class Method:
    name: str
    function: Callable[..., Awaitable[Any]]
    """Takes the `Peer`, and then the params as keywords."""

    @cached_property
    def params(self) -> type[BaseModel]:
        hints = get_type_hints(self.function, include_extras=True)
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            each.name: (hints[each.name], ... if each.default is each.empty else each.default) for each in parameters
        }
        title = self.name.title().replace(".", "").replace("_", "")
        return create_model(f"{title}Params", __base__=Strict, **fields)

    @cached_property
    def result(self) -> TypeAdapter[Any]:
        return TypeAdapter(get_type_hints(self.function, include_extras=True)["return"])

    def arguments(self, params: object) -> dict[str, Any]:
        if not isinstance(params, dict):
            raise InvalidRequest("params must be an object, with each argument under its name")
        try:
            # As JSON, where strict mode takes a string for an enum and still no string for a number.
            return dict(self.params.model_validate_json(orjson.dumps(params)))
        except orjson.JSONEncodeError:
            raise InvalidRequest("params is nested too deeply") from None
        except ValidationError as error:
            raise self._as_teamster_error(error) from None

    def _as_teamster_error(self, error: ValidationError) -> TeamsterError:
        place, message = main_problem(error, self.params)
        if place[:-1] == ["options"]:
            message = NOT_JSON.get(place[-1], message)
        message = f"{'.'.join(place) or 'params'}: {message}"
        if len(place) > 1 and place[0] == "options":
            return InvalidConfiguration(message, option=place[1])
        return InvalidRequest(message)


class Methods(dict[str, Method]):
    def add(self, name: str) -> Callable[[_Function], _Function]:
        def register(function: _Function) -> _Function:
            self[name] = Method(name, function)
            return function

        return register
