"""Drive a session as a UI does: hand over prompts, and react to one stream of events."""

import asyncio

from teamster import Allow, Deny, RequestOpened, Runtime, TextDelta, ToolKind, TurnEnded


async def main() -> None:
    async with Runtime() as runtime, runtime.open("claude", cwd=".") as session:
        await session.prompt("Write a changelog.")
        last = await session.prompt("Now summarise it in one line.")
        print("The second prompt was", last.kind)

        async for event in session.events:
            match event:
                case TextDelta(text):
                    print(text, end="", flush=True)
                case RequestOpened(request):
                    is_edit = request.tool is not None and request.tool.kind == ToolKind.EDIT
                    await session.answer(request.id, Allow() if is_edit else Deny("Only edits are allowed."))
                case TurnEnded(stop):
                    print(f"\n[{stop}]")
                    if event.turn_id == last.turn_id:
                        break


if __name__ == "__main__":
    asyncio.run(main())
