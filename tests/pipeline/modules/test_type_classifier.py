from pipeline.modules.type_classifier import TypeClassifier


def test_classifier_generalizes_to_unseen_questions():
    classifier = TypeClassifier(["closed", "open"])
    questions = ["Is it a cyst?", "Is it large?", "Where is it?", "Where is the cyst?"]
    classifier.fit(questions, ["closed", "closed", "open", "open"])
    assert classifier.predict_labels(["Is it a nodule?", "Where is the nodule?"]) == ["closed", "open"]
