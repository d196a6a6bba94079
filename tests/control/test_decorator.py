from datetime import date
from functools import partial
from typing import Annotated, Literal

import pydantic
import pytest

import teamster as t


class Place(pydantic.BaseModel):
    city: str


def test_the_schema_comes_from_the_signature():
    @t.tool(name="weather", read_only=True)
    def forecast(place: Place, day: date, *, unit: Annotated[Literal["C", "F"], pydantic.Field(description="U")] = "C"):
        return place.city, day, unit

    assert (forecast.name, forecast.read_only, forecast.schema["required"]) == ("weather", True, ["place", "day"])
    assert forecast.schema["properties"] == {
        "place": {"$ref": "#/$defs/Place"},
        "day": {"type": "string", "format": "date"},
        "unit": {"type": "string", "enum": ["C", "F"], "default": "C", "description": "U"},
    }
    assert forecast(place={"city": "Oslo"}, day="2030-01-02") == ("Oslo", date(2030, 1, 2), "C")


@pytest.mark.parametrize(
    "sections",
    [
        "Args:\n    a: The first,\n        in two lines.\n    ab (int): The second.\n\nReturns:\n    a: No.",
        ":param a: The first,\n    in two lines.\n:param int ab: The second.\n:returns: No.",
        "Parameters\n----------\na : int\n    The first,\n    in two lines.\nab\n    The second.\n\nReturns\n-------\n",
    ],
    ids=["google", "sphinx", "numpy"],
)
def test_the_docstring_describes_the_tool_and_its_arguments(sections):
    def add(a: int, ab: int, other: int = 0): ...

    add.__doc__ = f"Add.\n\nFor instance\n    a: 1\n\n{sections}"
    made = t.tool(add)
    assert made.description == "Add.\n\nFor instance\n    a: 1"
    described = [argument.get("description") for argument in made.schema["properties"].values()]
    assert described == ["The first, in two lines.", "The second.", None]


def test_methods_and_partials():
    class Shop:
        def price(self, item: str):
            """The price."""
            return f"{item}: 3"

    for made in t.tool(Shop().price), t.tool(partial(Shop.price, Shop()), name="price"):
        assert (made.name, made.description, list(made.schema["properties"])) == ("price", "The price.", ["item"])
        assert made(item="tea") == "tea: 3"


class Opaque: ...


def variadic(*names: str): ...
def opaque(thing: Opaque): ...
def undefined(thing: "Missing"): ...  # noqa: F821
def unbound(self, item: str): ...


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: t.tool(variadic), "as keywords"),
        (lambda: t.tool(opaque), "has no JSON Schema"),
        (lambda: t.tool(undefined), "Missing"),
        (lambda: t.tool(unbound), "is a method"),
        (lambda: t.tool("name"), "takes a function"),
        (lambda: t.tool(lambda: 1), "a tool's name"),
        (lambda: t.Tool("a", "", {"type": "string"}, print), '"type": "object"'),
        (lambda: t.Tool("a", "", {"type": "object"}, print, max_result_chars=0), "max_result_chars"),
    ],
)
def test_a_bad_tool_is_refused(make, message):
    with pytest.raises(t.InvalidConfiguration, match=message):
        make()
