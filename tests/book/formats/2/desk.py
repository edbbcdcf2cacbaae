import time


def find_order(order: str):
    """The order's amount."""
    return {"amount": 19.9}


def solve(prompt, trial):
    trial.usage(input_tokens=100, output_tokens=10, cost_usd=0.25)
    if trial.task == "refund":
        if trial.number == 1:
            trial.fault("rate_limit", "429 from the model")
        amount = trial.call("find_order", order="1042")["amount"]
        return f"We are sorry. {amount:.2f} € is on its way." if trial.number == 1 else f"{amount:.2f} €."
    if trial.task == "note":
        if trial.number == 2:
            time.sleep(60)
        (trial.workdir / "note.bin").write_bytes(b"\x00\xff" + trial.ask("Which colour?").encode())
    return "done"
