import uuid
from dataclasses import dataclass

from teamster import Budget, ToolCall, Verdict
from teamster.cli.serve.options import PolicyRules, budget_named
from teamster.cli.serve.peer import CallId, Peer
from teamster.cli.serve.registry import Methods

methods = Methods()


@dataclass(frozen=True, slots=True)
class BudgetState:
    usd: float | None
    tokens: int | None
    spent_usd: float
    spent_tokens: int
    exhausted: bool


@methods.add("budget.create")
async def create_budget(peer: Peer, usd: float | None = None, tokens: int | None = None) -> str:
    """Make a budget that calls can share. Gives the id to pass as the option `budget`."""
    id = str(uuid.uuid4())
    peer.budgets[id] = Budget(usd=usd, tokens=tokens)
    return id


@methods.add("budget.get")
async def get_budget(peer: Peer, budget_id: str) -> BudgetState:
    """The budget's limits, and what has been spent."""
    budget = budget_named(budget_id, peer.budgets)
    return BudgetState(budget.usd, budget.tokens, budget.spent_usd, budget.spent_tokens, budget.exhausted)


@methods.add("policy.check")
async def check_policy(peer: Peer, policy: PolicyRules, tool: str | ToolCall, cwd: str = ".") -> Verdict:
    """The verdict on a call, or on a short form such as `execute(git status)`. Nothing is run."""
    return policy.build().check(tool, cwd)


@methods.add("call.cancel")
async def cancel_call(peer: Peer, id: CallId) -> bool:
    """Give up the call with this JSON-RPC id, and stop its turn if it has one. False if it had its reply."""
    if scope := peer.calls.get(id):
        scope.cancel()
    return scope is not None
