#!/usr/bin/env python3
"""Time exported language models beside ONNX Runtime while they generate, so that each call has a new length.

Both get the same file and the same loop, through `InferenceSession`. docs/benchmarks.md explains the columns.
"""

from __future__ import annotations

import argparse
import json
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from benchmarking import (
    THREADS,
    describe,
    median_ratio,
    onnx_runtime,
    plain_read,
    print_header,
    print_row,
    time_in_blocks,
)

import clbackend as clb
from clbackend.api.session import InferenceSession

Opener = Callable[[Path], Any]
OPENERS: dict[str, Opener] = {"ours": InferenceSession, "theirs": onnx_runtime}
SHORT_CACHE, LONG_CACHE, PROMPT = 18, 1000, 256
STEPS, UNTIMED_STEPS, SPOKEN_STEPS = 64, 2, 40
PROMPT_CHANGES = (-2, -1, 0, 1, 2)  # Of its length, so that each timed prompt has its own.


class Outcome(NamedTuple):
    seconds: float
    tokens: Sequence[int]  # The likeliest ones.


class Conversation:
    """A decoder's session, and the caches that its last call gave. `given` are further inputs."""

    def __init__(self, session: Any, config: dict[str, Any], **given: Any) -> None:
        self._session, self._length, self._feed = session, 0, given
        self._inputs = [it.name for it in session.get_inputs()]
        self._outputs = [it.name.replace("present", "past_key_values") for it in session.get_outputs()]
        for port in (it for it in session.get_inputs() if it.name.startswith("past")):
            depth = (
                port.shape[3] if isinstance(port.shape[3], int) else config["model"]["decoder"]["head_size"]
            )
            self._feed[port.name] = np.zeros((1, port.shape[1], 0, depth), np.float32)

    def logits_after(self, tokens: Sequence[int]) -> Any:
        start, self._length = self._length, self._length + len(tokens)
        positions = np.arange(start, self._length)
        self._feed |= {
            "input_ids": np.array([tokens]),
            "attention_mask": np.ones((1, self._length), np.int64),
        }
        self._feed |= {"position_ids": positions[None], "cache_position": positions}
        self._feed["use_cache_branch"] = np.array([start > 0])
        results = self._session.run(None, {name: self._feed[name] for name in self._inputs})
        # An encoder's keys and values come only with the first call.
        named = zip(self._outputs, results, strict=True)
        self._feed |= {name: it for name, it in named if not (start and ".encoder." in name)}
        return results[0][0, -1]

    def likeliest_after(self, tokens: Sequence[int]) -> int:
        return int(self.logits_after(tokens).argmax())

    @property
    def cache_bytes(self) -> int:
        return sum(it.nbytes for name, it in self._feed.items() if name.startswith("past"))


def config_beside(path: Path) -> dict[str, Any]:
    found = next(it for name in ("config.json", "genai_config.json") if (it := path.parent / name).exists())
    return dict(json.loads(found.read_text()))


def sampled_text(path: Path) -> list[int]:
    """What the model itself writes, so that no tokenizer is needed."""
    conversation, random = Conversation(onnx_runtime(path), config_beside(path)), np.random.default_rng(0)
    text = [1]
    while len(text) < LONG_CACHE + UNTIMED_STEPS + STEPS:
        logits = conversation.logits_after(text[-1:])
        text.append(int((logits / 0.7 + random.gumbel(size=len(logits))).argmax()))
    return text


def steps(path: Path, text: Sequence[int], cached: int, opened: Opener) -> Outcome:
    conversation = Conversation(opened(path), config_beside(path))
    conversation.logits_after(text[:cached])
    for token in text[cached : cached + UNTIMED_STEPS]:
        conversation.logits_after([token])
    start = time.perf_counter()
    tokens = [conversation.likeliest_after([it]) for it in text[cached + UNTIMED_STEPS :][:STEPS]]
    return Outcome((time.perf_counter() - start) / STEPS, tokens)


def prompts(path: Path, text: Sequence[int], opened: Opener) -> Outcome:
    session, config = opened(path), config_beside(path)
    Conversation(session, config).logits_after(text[: PROMPT + max(PROMPT_CHANGES) + 1])
    start = time.perf_counter()
    tokens = [Conversation(session, config).likeliest_after(text[: PROMPT + it]) for it in PROMPT_CHANGES]
    return Outcome((time.perf_counter() - start) / len(tokens), tokens)


def transcription(folder: Path, opened: Opener) -> Outcome:
    encoder, decoder = (opened(folder / it) for it in ("encoder_model.onnx", "decoder_model_merged.onnx"))
    config = config_beside(folder / "encoder_model.onnx")
    shape = 1, config["num_mel_bins"], 2 * config["max_source_positions"]
    sound = np.random.default_rng(0).standard_normal(shape, np.float32)

    def transcribed(count: int) -> list[int]:
        (heard,) = encoder.run(None, {"input_features": sound})
        conversation = Conversation(decoder, config, encoder_hidden_states=heard)
        tokens = [config["decoder_start_token_id"]]
        for _ in range(count):
            tokens.append(conversation.likeliest_after(tokens[-1:]))
        return tokens[1:]

    transcribed(1 + UNTIMED_STEPS)
    start = time.perf_counter()
    tokens = transcribed(SPOKEN_STEPS)
    return Outcome(time.perf_counter() - start, tokens)


def step_bytes(path: Path, text: Sequence[int], cached: int) -> int:
    """The model's files, and its caches halfway through the timed steps."""
    conversation = Conversation(onnx_runtime(path), config_beside(path))
    conversation.logits_after(text[:1])
    files = sum(it.stat().st_size for it in path.parent.glob(f"{path.name}*"))
    return files + conversation.cache_bytes * (cached + UNTIMED_STEPS + STEPS // 2)


def measure(title: str, run: Callable[[Opener], Outcome], rounds: int, nbytes: int = 0) -> None:
    """Each round opens the model anew, since a session remembers the lengths that it has met."""
    times: dict[str, list[float]] = {name: [] for name in (*OPENERS, "read")}
    tokens = {}
    for _ in range(rounds):
        for name, opened in OPENERS.items():
            seconds, tokens[name] = run(opened)
            times[name].append(seconds)
        if nbytes:
            with ThreadPoolExecutor(THREADS) as pool:
                times["read"] += time_in_blocks({"read": plain_read(nbytes, pool)}, 1, 0.25)["read"]
    print_row(
        title,
        *(f"{statistics.median(times[it]) * 1e3:.1f}" for it in OPENERS),
        f"{median_ratio(times['ours'], times['theirs']):.2f}",
        f"{np.equal(*tokens.values()).mean():.0%}",
        f"{median_ratio(times['read'], times['ours']):.0%}" if nbytes else "",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("decoders", nargs="*", type=Path, metavar="DECODER", help="files of one model")
    parser.add_argument("--speech", type=Path, metavar="FOLDER", help="optimum's export of a Whisper")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not (options.decoders or options.speech):
        parser.error("give a decoder, or --speech")
    print(describe(clb.default_context()))
    print_header("", "ours, ms", "ONNX Runtime, ms", "over ONNX Runtime", "same tokens", "share of bandwidth")
    text = sampled_text(options.decoders[0]) if options.decoders else []
    for path in options.decoders:
        name = f"{path.parent.name}/{path.stem}"
        for title, cached in (("a token", SHORT_CACHE), (f"a token at {LONG_CACHE:,} cached", LONG_CACHE)):
            run = partial(steps, path, text, cached)
            measure(f"{name}: {title}", run, options.rounds, step_bytes(path, text, cached))
        measure(f"{name}: a prompt of {PROMPT}", partial(prompts, path, text), options.rounds)
    if options.speech:
        measure(
            f"{options.speech.name}: a transcription", partial(transcription, options.speech), options.rounds
        )


if __name__ == "__main__":
    main()
