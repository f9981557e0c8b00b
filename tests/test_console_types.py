from console import generate_types


def test_the_consoles_types_are_those_of_the_messages():
    assert generate_types.FILE.read_text("utf-8") == generate_types.generate()
