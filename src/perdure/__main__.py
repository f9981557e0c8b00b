from perdure.cli import run

run()
