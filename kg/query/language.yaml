# The English that the question parser knows, apart from the relations in relations.yaml.
# Words are compared by stem, so one inflection of each is enough.

irregular_forms: {given: give, gave: give, taken: take, took: take, got: get, kept: keep, felt: feel, bound: bind,
  led: lead, broken: break, arose: arise, brought: bring, withheld: withhold, mgs: mg, eaten: eat, frozen: freeze}

word_classes:
  adverbial_question: how when where why who
  article: a an the
  question: what which who whom whose how when where why
  auxiliary: am is are was were be been being do does did has have had can could may might must shall should will would
  modal: can could may might must shall should ought
  request: list name give tell show describe explain define suggest identify state find
  conjunction: and or vs versus
  negation: not no never neither nor none except excluding cannot
  pronoun: it its they them their
  # These carry no relation, and are never part of an entity's name.
  function: >-
    a an the this that these those some any all each every either both what which who whom whose how when where why
    whether am is are was were be been being do does did has have had having can could may might must shall should
    will would ought i me my mine we us our you your he she him his her it its they them their one someone somebody
    anyone something anything there of to in on at by for from with about as into between and or vs versus also another if so then
  # Any question may contain these.
  filler: >-
    please kindly hi hey thanks ok usually typically generally commonly normally often frequently mainly mostly
    primarily sometimes actually exactly really just currently clinically medically directly known possible potential
    possibly usual typical common main major primary principal standard general likely most key important various
    different specific particular available listed recorded reported documented considered considering
    according graph know tell want wonder need like information info list name show give describe explain identify
    state find provide look human else exist pharmacological pharmacologic
    medical clinical therapeutic proven established
  # Nouns that stand for the answer or the patient, and restrict neither.
  generic: >-
    drug medication medicine med agent pharmaceutical substance compound product option choice disease condition
    disorder illness ailment problem patient people person individual doctor physician clinician prescriber organ
    structure enzyme receptor
  drug: drug medication medicine med
  possession: take taking use using got prescribed
  person: patient people person individual sufferer
  # These restrict the answer in a way that a triple cannot, so the answer names them as not considered.
  qualifier: >-
    best preferred maximum highest minimum lowest smallest starting initial average early earliest classic serious
    severe oral
  # Before a relation's term, these restrict it without reversing it, as in "the proper dose".
  term_adjective: good better proper correct right appropriate exact largest biggest
  answer_type: food supplement gene protein bacteria virus
  # Next to a name, these are part of it, as in "primary hypertension".
  name_adjective: early classic serious severe primary major main principal common general typical specific human clinical
  # These may follow a drug's name, and are named as not considered.
  formulation: >-
    tablet tab pill capsule caplet cream ointment gel patch injection shot solution suspension syrup drop spray inhaler
    powder liquid topical ophthalmic inhalation pen hydrochloride hcl hydrobromide besylate fumarate maleate mesylate
    succinate tartrate xl xr usp
  # These are a salt, a release form or a route after a drug's name, but may be part of another entity's name.
  drug_form: calcium potassium sodium cr dr ec er ir sr ip oral iv intravenous nasal
  # In "How does X lower fever?", these give an effect whose mechanism is asked for.
  effect_verb: >-
    affect help reduce lower decrease increase raise improve relieve treat cure control prevent protect stop block
    inhibit kill fight
  unit: mg mcg g ml iu unit milligram microgram gram %
  population: >-
    child children kid infant baby newborn neonate toddler teenager adolescent adult elderly senior old older young
    man men woman women male female pregnancy pregnant breastfeeding lactation nursing pediatric paediatric year month
  # A condition starts with one of these. A clause runs to the next punctuation mark.
  condition_preposition: in for during with without at after before among despite
  condition_conjunction: if when while whilst because since although unless whenever
  # After a name, these start a phrase that makes it another entity, as in "migraine with aura".
  restrictive_preposition: of with without
  # For questions about an image.
  image: image picture photo photograph figure scan film radiograph slice ct mri xray ray x
  visible_noun: organ disease lesion abnormality finding condition tissue structure mass pathology illness
  region: hollow hole spot area region part
  visual: >-
    left right upper lower top bottom center centre central middle leftmost rightmost side lobe part corner main
    largest biggest smallest most severe black white gray grey dark light bright hollow abnormal color colour

# Regular expressions over normalized words. {name} is a word of that class, and {entity} is a linked entity.
patterns:
  image_phrase: |-
    (?:(?:shown|seen|visible|present|depicted|appearing) )?(?:in|on|of|from|within) (?:this|the|these)(?: given| {entity})?(?: {image})+
    |(?:in|about) this (?:patient|case)|(?:shown |seen )?here|shown$
  position_phrase: |-
    (?:(?:located|situated) )?(?:on|in|at) the(?: {visual})+(?: of(?: the)? \S+| {entity}| lung)?
    |with (?:{visual} )+colou?r
  image_reference: |-
    (?:the|this|that|these)(?: {visual})* {visible_noun}(?: (?:located )?(?:on|in) the \S+)?(?! (?:that|which|of|\S+ed by)\b)
    |(?:the|this|that)(?: {visual})+ {region}$
  # The start of a question that asks which entities of the image have a property, or whether one has.
  image_selection: '^(?:which|what)(?: of the)?(?: {visible_noun})+'
  image_presence: |-
    ^(?:(?:is|are) there(?: a| an| any| some)?|do(?:es)? any(?: of the)?
    |does (?:the|this) {image} (?:contain|show|have|include) (?:the|a|an|any)) {visible_noun}(?: that| which)?
  identification_phrase: '^(?:is|are) (?:the|this|these|that)'
  singular_question: '^which (?:drug|medication|medicine|disease|condition|disorder|organ)'
  # After these, such a phrase describes the answer itself.
  apposition_phrase: '(?:as|which of)(?: {article})?$'
  shared_phrase: '(?:(?:have|has) )?in common|common to(?: both)?|shared (?:by|between)|shared?|both(?: of)?'
  qualifier_phrase: 'first line|(?:long|short) term|{qualifier}|most(?= {entity})|on (?:an? )?{image}(?: {image})?|(?:(?<=what )|(?<=which )){answer_type}'
  # These precede a verb, which is therefore no part of a name that follows it.
  verb_phrase: '(?:(?:how|when|where|why) to|i|you|we)(?: \S+ and)? \S+(?: {article}| my)? {entity}'
  # An unknown word here is the subject or the predicate, so it cannot be left out.
  essential_phrase: '(?:do|does|did) {article} \S+|(?:is|are) \S+$|(?:what|which) \S+ {article}'
  formulation_phrase: '(?<=X )(?:[\d.,]+ {unit}|{formulation})(?: {formulation})*|[\d.,]+ {unit}(?= X)'
  drug_form_phrase: '(?<=X ){drug_form}(?: {drug_form}| [\d.,]+ {unit}| {formulation})*'
  # The start of a question about a mechanism. The effect starts at its last word.
  manner_phrase: '^how(?: does| do| can)?(?: {article})? {entity} {effect_verb}'
  # The start of a noun phrase that describes an entity by a relation, as in "the drug that treats".
  relative_phrase: '(?:the |an? )?{generic}(?: that| which)?'

# Each key is a regular expression, whose matches are replaced before a question is parsed.
rewrites:
  'cannot|cant': can not
  wont: will not
  shouldnt: should not
  mustnt: must not
  couldnt: could not
  wouldnt: would not
  dont: do not
  doesnt: does not
  didnt: did not
  isnt: is not
  arent: are not
  wasnt: was not
  im: i am
  tx: treatment
  rx: treatment
  dx: diagnosis
  ddx: differential diagnosis
  sx: symptoms
  moa: mechanism of action
  'adrs?': side effects
  ive: i have
  whats: what is
  'ought not(?: to)?': should not
  'ought to': should
  '^(?:please )?(?:(?:can|could|would) you (?:please )?(?:tell me|explain|say)|do you know|tell me|i (?:want|need|would like) to know|i (?:wonder|am wondering))(?= {question})': ""
  '^(?:can|could|would) you(?: please)?(?= {request})': ""
  '^is it true that': does
  '(?:in|for) (?:the )?(?:treatment|management) of|(?:in|for|when) (?:treating|managing)': to treat
  '(?:in|for) (?:the )?(?:prevention|prophylaxis) of|for preventing': to prevent
  '(?:suffering|suffers?) from|diagnosed with|living with': with
  'in (?:the )?(?:presence|setting|context|case|event) of|in cases of': in
  'generic(?= {entity})': ""
  'max|maximal': maximum
  '(?:(?<=what )|(?<=which ))(?:kind|type|sort)s? of(?! {entity}| \S+ (?:is|are) (?:{article} )?{entity}(?: \.)?$)': ""

# (pattern, replacement) pairs that give the other spellings of a word in a name. Each applies to one match at a time.
name_variants:
  - ['(?<=..)[ao]e(?=...)|^[ao]e(?=....)|(?<=...)oe(?=a)|(?<=^h)ae', e]
  - ['(?<=[a-z]{2})e(?=[a-z]{3})|(?<=^h)e(?=m)', ae]
  - ['^e(?=[a-z]{4})|(?<=[a-z]{3})e(?=a$)|(?<=[a-z]{2})e(?=de)|(?<=^c)e(?=l)', oe]
  - ['(?<=...)our(?=s?$)', or]
  - ['(?<=...)or(?=s?$)', our]
  - ['(?<=...)is(?=ation|ed$)', iz]
  - ['(?<=...)iz(?=ation|ed$)', is]
  - ['(?<=[a-z]{2}[^su])s$', '']
  - ['(?<=[a-z]{2}[^s])$', s]
  - ['(?<=ss|ch|sh|us)es$', '']
  - ['(?<=ss|ch|sh|us)$', es]
  - ['(?<=...)ies$', y]
  - ['(?<=...)y$', ies]
  - ['(?<=...[aiy])ces$', x]
  - ['(?<=...)ae$', a]
  - ['(?<=[a-z]{4})i$', us]
  - ['(?<=..[aoy]s)es$', is]
  - ['(?<=[a-z]{3})(?:es|e|s)$|(?<=[a-z]{3}[^esg])$', ing]
  - ['^i$', '1']
  - ['^ii$', '2']
  - ['^iii$', '3']
  - ['^1$', i]
  - ['^2$', ii]
  - ['^3$', iii]
# The words for a sign that ends the word before them.
name_signs: {positive: +, negative: '-'}
# A graph may append these to a name.
name_suffixes: [disease]

# The nouns that ask for an entity of a type, as in "Which drug causes it?".
type_nouns:
  drug: drug medication medicine med
  disease: disease disorder illness
  protein: gene protein
# Names of each entity type, from which the type of another name is estimated.
type_examples:
  drug: [ibuprofen, amoxicillin, atorvastatin, lisinopril, omeprazole, prednisone, diazepam, heparin, metoprolol,
    rituximab, imatinib, ciprofloxacin, fluoxetine, morphine, ketoconazole, acyclovir, losartan, haloperidol, cisplatin,
    sodium chloride, folic acid, estradiol, erythromycin, lidocaine, hydrochlorothiazide, antihistamines, surgery,
    radiotherapy, tramadol, phenytoin]
  disease: [arthritis, pneumonia, epilepsy, leukemia, kidney failure, depression, psoriasis, glaucoma, back pain,
    hypothyroidism, lung cancer, Cushing syndrome, coronary artery disease, urinary tract infection, insomnia, fever,
    bipolar disorder, peptic ulcer, neuropathy, lymphoma, eczema, tuberculosis, angina, nausea, acne, sepsis,
    arrhythmia, bronchitis, hyperkalemia, vitamin deficiency]
  protein: [EGFR, TP53, CYP3A4, CYP2D6, PTGS2, ADRB2, SLC6A4, ABCB1, HTR2A, DRD2, MAOA, ESR1, UGT1A1, TNF, ACE, JAK2,
    dopamine receptor, tyrosine kinase, cyclooxygenase, sodium channel]

# The questions that are generated for each term of a relation. The first three of each kind also train the relation
# classifier. For a noun, TAIL is the {noun} of HEAD. For a verb or a phrase, HEAD is the subject.
templates:
  nouns: |
    What is the {noun} of HEAD
    HEAD {noun}
    Is TAIL a {noun} of HEAD
    What are the {nouns} of HEAD
    What is the {noun} for HEAD
    What are the {nouns} for HEAD
    What is a {noun} to HEAD
    What is the {noun} in HEAD
    What is HEAD {noun}
    What are HEAD {nouns}
    Which {nouns} does HEAD have
    What {noun} is there for HEAD
    Does HEAD have a {noun}
    List the {nouns} of HEAD
    {noun} of HEAD
    {nouns} for HEAD
    HEAD {nouns}
    What is TAIL a {noun} of
    What are TAIL a {noun} of
    What are TAIL {nouns} of
    What is TAIL the {noun} for
    What is TAIL the {noun} to
    Which disease is TAIL a {noun} of
    TAIL is a {noun} of what
    TAIL is the {noun} for which disease
    Of what is TAIL a {noun}
    For which disease is TAIL the {noun}
    Which disease has TAIL as a {noun}
    Which drugs have TAIL as their {noun}
    What has the {noun} TAIL
    Whose {noun} is TAIL
    Is TAIL the {noun} for HEAD
    Is TAIL one of the {nouns} of HEAD
    Can TAIL be a {noun} of HEAD
    Is the {noun} of HEAD TAIL
    Does HEAD have TAIL as a {noun}
    Does HEAD have the {noun} TAIL
  verbs: |
    What does HEAD {verb}
    What {verbs} TAIL
    Does HEAD {verb} TAIL
    What can HEAD {verb}
    What do HEAD {verb}
    Which diseases does HEAD {verb}
    What is HEAD known to {verb}
    What is HEAD used to {verb}
    HEAD {verbs} what
    HEAD can {verb} which disease
    List the diseases that HEAD {verbs}
    what HEAD {verbs}
    What is {verbed} by HEAD
    Which diseases are {verbed} with HEAD
    What can be {verbed} by HEAD
    diseases {verbed} by HEAD
    What can {verb} TAIL
    What {verbed} TAIL
    What has {verbed} TAIL
    What could have {verbed} TAIL
    Which drug {verbed} TAIL
    What is {verbing} TAIL
    What is HEAD {verbing}
    What has HEAD {verbed}
    Is HEAD {verbing} TAIL
    Could HEAD have {verbed} TAIL
    Which drugs {verb} TAIL
    Which disease {verbs} TAIL
    What is used to {verb} TAIL
    What is known to {verb} TAIL
    How do you {verb} TAIL
    How to {verb} TAIL
    List the drugs that {verb} TAIL
    What is the drug that {verbs} TAIL
    Is there a drug that {verbs} TAIL
    What is TAIL {verbed} by
    What is TAIL {verbed} with
    What can TAIL be {verbed} by
    How is TAIL {verbed}
    By what is TAIL {verbed}
    TAIL is {verbed} by what
    Can HEAD {verb} TAIL
    Does HEAD {verbs} TAIL
    Is HEAD known to {verb} TAIL
    Is HEAD used to {verb} TAIL
    Is TAIL {verbed} by HEAD
    Is TAIL {verbed} with HEAD
    Can TAIL be {verbed} by HEAD
  phrases: |
    What is HEAD {phrase}
    What is {phrase} TAIL
    Is HEAD {phrase} TAIL
    Which diseases is HEAD {phrase}
    What can HEAD be {phrase}
    HEAD is {phrase} what
    List the diseases that HEAD is {phrase}
    {preposition} which disease is HEAD {stranded}
    Where is HEAD {stranded}
    How is HEAD {stranded}
    Which drugs are {phrase} TAIL
    Which disease is {phrase} TAIL
    What can be {phrase} TAIL
    List the drugs that are {phrase} TAIL
    drugs {phrase} TAIL
    Can HEAD be {phrase} TAIL
