"""What tests run in: dependencies built once, and clean trees on loan."""
