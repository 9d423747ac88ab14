"""Chats with a language model in a Hugging Face ONNX folder: `python -m kiln.chat FOLDER`."""
