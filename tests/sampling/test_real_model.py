import pytest
import torch
import transformers

from semicot_jax import settings
from semicot_jax.answers import prompts
from semicot_jax.data import generated
from semicot_jax.sampling.request import Request
from tests import tiny

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.mark.slow
def test_greedy_text_matches_transformers():
    example, *questions = generated.generate(4, 2, "real")
    request = Request(
        prompt=lambda question: prompts.prompt(question, [example], chat=True, instruct=True),
        sampling=settings.Sampling(num_chains=1, temperature=0, max_new_tokens=48),
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    for sampled in tiny.sampler(NAME).sample(request, questions):
        inputs = tokenizer.apply_chat_template(
            request.prompt(sampled.question), add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=48)
        text = tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        assert sampled.chains[0].text == text.strip() != ""
