"""Chat with SmolLM2, whose cache of keys and values never leaves the device.

pip install tokenizers optimum-onnx[onnxruntime]
optimum-cli export onnx --model HuggingFaceTB/SmolLM2-135M-Instruct smollm2
python examples/chat.py smollm2/model.onnx
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import clbackend as clb

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"


class Conversation:
    def __init__(self, model: clb.Model) -> None:
        self._model, self._length, self._unread = model, 0, []
        # Each is [batch, heads, tokens, width]. Given Tensors, a model gives Tensors.
        self._cache = {
            it.name: clb.tensor(np.zeros((1, it.shape[1], 0, it.shape[3]), it.dtype))
            for it in model.inputs
            if it.name.startswith("past_key_values.")
        }

    def reply(self, prompt: list[int], end: int, limit: int = 256) -> Iterator[int]:
        """The likeliest tokens, up to `end`."""
        self._unread += prompt
        for _ in range(limit):
            self._unread = [token := self._read(self._unread)]
            if token == end:
                return
            yield token
        self._unread.append(end)

    def _read(self, tokens: list[int]) -> int:
        positions = np.arange(self._length, self._length + len(tokens))
        self._length += len(tokens)
        known = self._cache | {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, self._length), np.int64),
            "position_ids": positions[None],
        }
        results = self._model({it.name: known[it.name] for it in self._model.inputs})
        outputs = dict(zip([it.name for it in self._model.outputs], results, strict=True))
        self._cache = {name: outputs[name.replace("past_key_values", "present")] for name in self._cache}
        return int(outputs["logits"].numpy()[0, -1].argmax())


def main(path: Path) -> None:
    from tokenizers import Tokenizer
    from tokenizers.decoders import DecodeStream

    tokenizer = Tokenizer.from_file(str(path.with_name("tokenizer.json")))
    conversation, before = Conversation(clb.load(path)), f"<|im_start|>system\n{SYSTEM}<|im_end|>"
    print("> ", end="", flush=True)
    for line in sys.stdin:
        prompt = f"{before}\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        before, text = "", DecodeStream()
        for token in conversation.reply(tokenizer.encode(prompt).ids, tokenizer.token_to_id("<|im_end|>")):
            print(text.step(tokenizer, token) or "", end="", flush=True)
        print("\n> ", end="", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
