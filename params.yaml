# What to run, and on which data. Model sizes and schedules are in profiles/<profile>.yaml.
# `kgvqa configure --data DIRECTORY` fills in the paths. docs/pipeline.md lists every setting.
profile: demo                  # demo | cpu | paper
models: [mmcap, kg_cmi, baseline]   # a list, even of one model
seeds: [0]                     # a list, even of one seed
score_on: test                 # validation, while tuning
kg: {min_count: 11}            # the paper keeps concepts seen more than 10 times
terminology: {format: umls, path: data/demo/umls}
# knowledge: {path: facts.csv}   # your own triples, instead of SLAKE's. See docs/triples.md
captions:
  demo: {format: roco, path: data/demo/roco}
datasets:
  demo: {format: slake, path: data/demo/slake, split: official}
