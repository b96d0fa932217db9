"""End to end with distilgpt2."""

import copy

import numpy as np
import pytest
from scipy import stats

from soric import llm
from soric.llm import watermark
from soric.llm.models import load_model, require
from soric.llm.watermark.schemes import SCHEMES
from tests.cli.runner import run_soric
from tests.support import CONFIDENCE

pytestmark = pytest.mark.model
NAME, SECRET = "distilbert/distilgpt2", "a secret for these tests alone"
SENTENCE = " The quick brown fox jumps over the lazy dog near the old river bank every morning."


@pytest.fixture(scope="module")
def loaded():
    require("torch").set_num_threads(1)
    return load_model(NAME)


def questions(count, seed=0):
    rng = np.random.default_rng(seed)
    names, things = ["Ana", "Ben", "Cleo", "Dev", "Eli", "Fay"], ["pens", "cups", "hats", "keys"]
    return [
        f"{rng.choice(names)} has {a} {rng.choice(things)} and finds {b}. Total: {a + b}"
        for a, b in rng.integers(10, 99, (count, 2))
    ]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_padded_batch_is_detected_from_its_text(loaded, scheme):
    model, tokenizer = loaded
    mark, prompts = watermark.Watermark(SECRET, scheme=scheme), ["The", "Later that day, she"]
    length = {"max_new_tokens": 40, "min_new_tokens": 40}
    texts = watermark.generate(model, prompts, mark, tokenizer=tokenizer, rng=0, **length)
    for prompt, text in zip(prompts, texts, strict=True):
        found = watermark.detect(text, mark, tokenizer=tokenizer)
        assert found.pvalue < 0.01
        whole = watermark.detect(prompt + text, mark, tokenizer=tokenizer, prompt=prompt)
        assert whole.log_pvalue == found.log_pvalue
    if scheme == "exponential":
        before = "Minutes of the meeting. " + " ".join(questions(12))
        placed = watermark.scan(before + texts[0] + SENTENCE, mark, tokenizer=tokenizer, rng=0)
        assert placed.characters == pytest.approx((len(before), len(before + texts[0])), abs=40)


def test_the_config_runs_after_generates_own_settings(loaded):
    model, tokenizer = loaded
    mark, inputs = watermark.Watermark(SECRET), tokenizer("My plan is", return_tensors="pt")
    config = watermark.generation_config(mark, rng=0)
    ids = model.generate(
        **inputs, watermarking_config=config, do_sample=True, top_k=5, max_new_tokens=40
    )
    assert watermark.detect(ids, mark, prompt=3).pvalue < 0.01
    likeliest = model(ids).logits[0, 2:-1].topk(5).indices
    assert (likeliest == ids[0, 3:, None]).any(axis=1).all()
    assert SECRET not in repr(require("transformers").GenerationConfig(watermarking_config=config))


def test_a_saved_generation_config_loads_without_the_secret(tmp_path):
    kind = require("transformers").GenerationConfig
    config = watermark.generation_config(watermark.Watermark(SECRET))
    kind(do_sample=True, top_k=7, watermarking_config=config).save_pretrained(tmp_path)
    again = kind.from_pretrained(tmp_path)
    assert (again.top_k, again.watermarking_config) == (7, None)


def test_a_chat_prompt_has_one_start_token(loaded, monkeypatch):
    model, given = loaded[0], []
    tokenizer = require("transformers").AutoTokenizer.from_pretrained(NAME, add_bos_token=True)
    assert tokenizer("Hi")["input_ids"][0] == tokenizer.bos_token_id
    monkeypatch.setattr(
        model, "generate", lambda input_ids, **_: given.append(input_ids) or input_ids
    )
    prompts = ["Hi", tokenizer.bos_token + "Hi"]
    watermark.generate(model, prompts, watermark.Watermark(SECRET), tokenizer=tokenizer)
    assert given[0].tolist() == [tokenizer("Hi")["input_ids"]] * 2


@pytest.mark.parametrize(("seeding", "width"), [("lefthash", 1), ("lefthash", 2), ("selfhash", 3)])
def test_text_marked_by_transformers(loaded, seeding, width):
    (model, tokenizer), transformers = loaded, require("transformers")
    options = {"hashing_key": 987654321, "seeding_scheme": seeding, "context_width": width}
    config = transformers.WatermarkingConfig(bias=4.0, **options)
    transformers.set_seed(0)
    inputs = tokenizer("The city has long been", return_tensors="pt")
    ids = model.generate(**inputs, watermarking_config=config, do_sample=True, max_new_tokens=25)
    mark = watermark.TransformersGreenList(model.config.vocab_size, **options)
    found = watermark.detect(ids, mark)
    assert found.pvalue < 1e-3 and "987654321" not in repr([mark, found.to_dict()])
    # On distinct tokens nothing repeats, so the counts must be the same.
    distinct = require("torch").arange(100, 160)[None]
    theirs = transformers.WatermarkDetector(model.config, "cpu", config)(distinct, return_dict=True)
    assert watermark.detect(distinct, mark).statistic == theirs.num_green_tokens[0]


@pytest.mark.parametrize("n_keys", [50, pytest.param(1000, marks=pytest.mark.long)])
def test_one_percent_holds_where_transformers_detector_fails(loaded, n_keys):
    (model, tokenizer), transformers = loaded, require("transformers")
    ids = tokenizer(SENTENCE * 10, return_tensors="pt")["input_ids"]
    ours = theirs = 0
    for key in np.random.default_rng(0).integers(1, 2**31, n_keys).tolist():
        config = transformers.WatermarkingConfig(hashing_key=key)
        detector = transformers.WatermarkDetector(model.config, "cpu", config)
        theirs += bool(detector(ids, z_threshold=stats.norm.isf(0.01))[0])
        mark = watermark.TransformersGreenList(model.config.vocab_size, hashing_key=key)
        ours += watermark.detect(ids, mark, alpha=0.01).rejected
    most = stats.binom.ppf(CONFIDENCE, n_keys, 0.01)
    assert ours <= most < theirs


def test_scorer_gives_the_models_log_likelihood_in_any_batch_or_window(loaded):
    (model, tokenizer), torch = loaded, require("torch")

    def literal(ids, skip):
        logs = model(torch.tensor([ids])).logits[0].log_softmax(-1).detach()
        return sum(float(logs[i - 1, ids[i]]) for i in range(skip, len(ids)))

    sequences = [questions(2), ["Hi"]]
    ids = [[tokenizer.bos_token_id, *tokenizer("\n".join(s))["input_ids"]] for s in sequences]
    expected = [literal(each, 1) for each in ids]
    assert llm.ModelScorer(model, tokenizer)(sequences) == pytest.approx(expected, rel=1e-4)
    short = llm.ModelScorer(model, tokenizer, context=18)
    windows = literal(ids[0][:18], 1) + literal(ids[0][9:], 9)
    assert 18 < len(ids[0]) <= 27
    assert short(sequences[:1])[0] == pytest.approx(windows, rel=1e-4)
    assert llm.ModelScorer(model, tokenizer, context=40).capacity(questions(9)) == 3


def test_commands(tmp_path):
    secret, text, benchmark = tmp_path / "secret", tmp_path / "text.txt", tmp_path / "b.txt"
    secret.write_text(SECRET + "\n")
    shared = ("--secret-file", secret, "--seed", "0")
    options = ("--model", NAME, "--max-new-tokens", "20", "--min-new-tokens", "20", "-o", text)
    assert run_soric("watermark", "generate", "Once", *options, *shared).status == 0
    found = run_soric("watermark", "detect", text, "--tokenizer", NAME, "--json", *shared)
    assert found.json["pvalue"] < 0.01
    benchmark.write_text("\n".join(questions(6)))
    options = ("--model", NAME, "--shard-size", "3", "--shuffles", "3", "--seed", "0", "--json")
    assert run_soric("contamination", benchmark, *options).json["n_shards"] == 2


@pytest.mark.long
def test_fine_tuning_is_flagged(loaded):
    (model, tokenizer), torch = loaded, require("torch")
    examples = questions(60)
    torch.manual_seed(0)
    tuned = copy.deepcopy(model).train()
    optimiser = torch.optim.AdamW(tuned.parameters(), lr=3e-4, fused=True)
    stream = tokenizer("\n".join(examples), return_tensors="pt")["input_ids"]
    # Windows start anywhere, as in pre-training, so they do not line up with the shards.
    for start in np.random.default_rng(0).integers(-64, stream.shape[1] - 64, 100):
        window = stream[:, max(start, 0) : start + 128]
        tuned(window, labels=window).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    assert llm.contamination(examples, llm.ModelScorer(tuned, tokenizer), rng=0).pvalue < 0.01


@pytest.mark.long
def test_the_untouched_model_is_flagged_no_more_than_by_chance(loaded):
    scorer = llm.ModelScorer(*loaded)
    tests = [llm.contamination(questions(60, seed), scorer, rng=0) for seed in range(12)]
    assert sum(test.rejected for test in tests) <= stats.binom.ppf(CONFIDENCE, len(tests), 0.05)
    gains = np.concatenate([test.gains for test in tests])
    assert stats.ttest_1samp(gains, 0).pvalue > 1 - CONFIDENCE
