"""Clients of the llama-server that server.sh starts at ENDPOINT."""

import http.client
import json
import os
import unittest
from concurrent.futures import ThreadPoolExecutor

PROMPTS = ["The capital of France is", "One, two, three, four,", "def add(a, b):", "Water boils at"]
TOKENS = 8
# Two logits this close may swap when the arithmetic changes with the batch.
NEAR_TIE = 0.1


def post(path, **body):
    connection = http.client.HTTPConnection(os.environ["ENDPOINT"])
    connection.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    answer = json.load(response)
    connection.close()
    assert response.status == 200, answer
    return answer


def complete(prompt, **options):
    options = {"n_predict": TOKENS, "temperature": 0, "n_probs": 2, "cache_prompt": False} | options
    return post("/completion", prompt=prompt, **options)


def tokens_before_a_tie(answer):
    tokens = []
    for step in answer["completion_probabilities"]:
        first, second = step["top_logprobs"]
        if first["logprob"] - second["logprob"] < NEAR_TIE:
            break
        tokens.append(step["id"])
    return tokens


class Server(unittest.TestCase):
    def assert_agree(self, answer, reference):
        expected = tokens_before_a_tie(reference)
        tokens = [step["id"] for step in answer["completion_probabilities"]]
        self.assertEqual(tokens[: len(expected)], expected)
        return len(expected)

    def test_four_clients_get_the_text_of_one(self):
        alone = [complete(prompt) for prompt in PROMPTS]
        with ThreadPoolExecutor(len(PROMPTS)) as clients:
            together = list(clients.map(complete, PROMPTS))
        self.assertEqual(len({answer["id_slot"] for answer in together}), len(PROMPTS))
        self.assertGreaterEqual(sum(map(self.assert_agree, together, alone)), TOKENS)

    def test_a_saved_slot_is_reused_in_another(self):
        fresh = complete(PROMPTS[1], id_slot=0)
        post("/slots/0?action=save", filename="slot.bin")
        post("/slots/1?action=restore", filename="slot.bin")
        resumed = complete(PROMPTS[1], id_slot=1, cache_prompt=True)
        self.assertLess(resumed["timings"]["prompt_n"], fresh["timings"]["prompt_n"])
        self.assertGreater(self.assert_agree(resumed, fresh), 0)


if __name__ == "__main__":
    unittest.main()
