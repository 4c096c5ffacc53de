from pipeline.saliency.concept_attention import find_mentioned_nodes


def test_mentions_match_longest_whole_phrase():
    assert find_mentioned_nodes("Left lung (c++), lungs", [["lung"], ["left lung"], ["c++"]]) == [1, 2]
