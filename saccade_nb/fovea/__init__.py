"""The two papers joined: `create_model("fovea_micro")`."""
