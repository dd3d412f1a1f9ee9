from gradspec.cli import app

app(prog_name="gradspec")
