def demo() -> None:
    """Run flaky jobs, kill their worker halfway, and watch them resume."""
    from perdure.cli.demo.show import run

    run()
