from pipeline.data.batching.packing import pack_for_generation, pack_for_scoring


def test_texts_share_prefix_and_do_not_attend_to_each_other():
    sequences = pack_for_generation([2], [0, 0], [[5, 6], [7]])
    assert sequences.position_ids.tolist() == [[0, 1, 2, 3, 2]]
    assert sequences.output_positions.tolist() == [3, 4]
    masks = sequences.get_attention_mask()[0, 0, sequences.output_positions]
    assert masks.int().tolist() == [[1, 1, 1, 1, 0], [1, 1, 0, 0, 1]]


def test_each_label_follows_its_input_token_across_rows():
    prompts, targets = [[5], [6, 7]], [[8, 1], [9, 10, 1]]
    sequences = pack_for_scoring([4, 3], [0, 1], prompts, targets, row_count=2)
    assert sequences.output_rows.tolist() == [1, 1, 0, 0, 0]
    assert sequences.input_ids.flatten()[sequences.output_positions].tolist() == [5, 8, 7, 9, 10]
    assert sequences.labels.tolist() == [8, 1, 9, 10, 1]
    assert sequences.label_text_indices.tolist() == [0, 0, 1, 1, 1]
