# The relation catalog. docs/queries.md describes the fields, which a user's relations file shares.
# A relation is listed even if few graphs have it, so that a question about it is not read as another one.
# The example questions are model-written.

treatment:
  opposites: [contraindication]
  head_type: disease
  tail_type: drug
  nouns: [treatment, therapy, cure, remedy, management, pharmacotherapy, treatment option, therapeutic option]
  inverse_nouns: [indication, therapeutic use]
  inverse_verbs: [treat, cure, relieve, manage, alleviate, heal]
  inverse_phrases: [indicated for, indicated in, prescribed for, approved for, used to treat, effective against, recommended for]
  spellings: [drug, medication, medicine, drug treatment, common drug, recommended drug, may be treated by]
  unoriented_spellings: [indication, indications]
  questions: |
    How is HEAD treated
    How do you treat HEAD
    How to treat HEAD
    How should HEAD be managed
    How can I get rid of HEAD
    What can be done about HEAD
    What do I take for HEAD
    What can I take for HEAD
    What should I use for my HEAD
    What helps with HEAD
    What helps against HEAD
    What is good for HEAD
    What works for HEAD
    What is used for HEAD
    What is given for HEAD
    What should we give in HEAD
    What is used in HEAD
    What is used against HEAD
    What do doctors prescribe for HEAD
    What would you give a patient with HEAD
    What should be given to someone who has HEAD
    What should a patient with HEAD take
    What would a physician recommend for HEAD
    Which drug is used for HEAD
    Which drugs are indicated in patients with HEAD
    Which medicines help people with HEAD
    Which agent is appropriate for HEAD
    Which medications are suitable for HEAD
    Which drugs are licensed for HEAD
    Which drugs have HEAD as an indication
    Which drugs have an indication for HEAD
    Which medication controls HEAD
    Which drugs are effective for HEAD
    Which drugs benefit patients with HEAD
    Which drugs can be administered for HEAD
    Which intervention is needed for HEAD
    What eases HEAD
    What improves HEAD
    What drugs fight HEAD
    What is the drug of choice for HEAD
    What is the standard of care for HEAD
    What are the options for treating HEAD
    What medicine is taken for HEAD
    Is there a cure for HEAD
    Is there a drug for HEAD
    Is there any medicine that helps HEAD
    Can HEAD be treated
    I have HEAD, what should I take
    Name a drug that is used in the treatment of HEAD
    Suggest a therapy for HEAD
    drugs for HEAD
    medicine for HEAD
    HEAD medication
    HEAD drugs
    treating HEAD
    HEAD therapy options
    What is TAIL prescribed for
    What is TAIL used to treat
    What does TAIL help with
    What is TAIL good for
    What is TAIL taken for
    What is TAIL given for
    What conditions is TAIL approved to treat
    Which diseases respond to TAIL
    Which conditions is TAIL used for
    Which diseases is TAIL used in
    For which condition is TAIL indicated
    For what illness would one take TAIL
    When is TAIL indicated
    When is TAIL used
    When is TAIL prescribed
    Why is TAIL prescribed
    Why would a doctor give me TAIL
    Why do people take TAIL
    Why am I on TAIL
    Why was I put on TAIL
    What is the reason for taking TAIL
    What kind of problems does TAIL treat
    Does TAIL help with HEAD
    Does TAIL help HEAD
    Does TAIL work for HEAD
    Is TAIL good for HEAD
    Is TAIL used for HEAD
    Is TAIL used in HEAD
    Is TAIL given for HEAD
    Is TAIL effective for HEAD
    Is TAIL an option for HEAD
    Can TAIL be used for HEAD
    Can I take TAIL for HEAD
    Does HEAD respond to TAIL
    Can you treat HEAD with TAIL

purpose:
  descriptive: true
  fallbacks: [function]
  inverse_fallbacks: [treatment]
  nouns: [purpose]
  spellings: [use, uses, used for]
  questions: |
    What is HEAD for
    What is HEAD used for
    What can HEAD be used for
    What are the uses of HEAD
    What is the use of HEAD
    What do you use HEAD for
    What is HEAD useful for
    What is HEAD meant for
    What is HEAD and what is it for
    Why is HEAD used
    Why do we need HEAD
    What are the benefits of HEAD
    HEAD uses
    HEAD is for what
    HEAD is used for what

contraindication:
  symmetric: true
  nouns: [contraindication, contra-indication]
  verbs: [contraindicate]
  phrases: [contraindicated in, contraindicated for, contraindicated with, contra-indicated in, unsafe in, avoided in]
  spellings: [contraindicated, contraindicated drug, contraindicated medication, avoid in, avoid]
  cues: [contraindicated, contraindication, contra, avoid, not, never, unsafe, dangerous, harmful, risky, bad,
    inappropriate, unsuitable, inadvisable, prohibited, forbidden, limits, rule, preclude, withheld, away, steer,
    hazardous, detrimental, discouraged, banned]
  questions: |
    Who should not take HEAD
    Who cannot use HEAD
    Who must not be given HEAD
    Who should avoid HEAD
    Who should never get HEAD
    When should HEAD not be used
    When should you not take HEAD
    When must HEAD be avoided
    When is HEAD contraindicated
    When is it unsafe to prescribe HEAD
    In which conditions is HEAD unsafe
    In which patients should HEAD be avoided
    Which diseases rule out HEAD
    Which conditions preclude the use of HEAD
    What are reasons to avoid HEAD
    Which patients should not receive HEAD
    Which drugs should be avoided in TAIL
    Which drugs should not be used in TAIL
    Which drugs should not be used for TAIL
    Which drugs should not be used to treat TAIL
    Which drugs must not be given to a patient with TAIL
    Which medications should never be prescribed in TAIL
    Which agents must not be administered in TAIL
    Which medicines are unsafe for people with TAIL
    Which medicines are not safe in TAIL
    Which drugs are dangerous in TAIL
    Which drugs are harmful to someone with TAIL
    Which drugs are risky with TAIL
    Which drugs are hazardous or detrimental in TAIL
    Which drugs are discouraged or banned in TAIL
    What is an unsafe drug for a patient with TAIL
    Which drugs are not recommended in TAIL
    Which drugs are not advised for patients with TAIL
    Which drugs are inappropriate for TAIL
    Which drugs are unsuitable for patients with TAIL
    Which drugs are inadvisable in TAIL
    Which drugs are prohibited in TAIL
    Which medicines are forbidden with TAIL
    Which drugs are off limits with TAIL
    Which drugs are ruled out by TAIL
    Which drugs should be withheld in TAIL
    Which treatments are contraindicated in TAIL
    Which therapies are ruled out in TAIL
    What is not to be taken by patients with TAIL
    What should a patient with TAIL avoid
    What should people with TAIL not take
    What can I not take if I have TAIL
    What should someone with TAIL stay away from
    What should I steer clear of with TAIL
    What medicine is bad for TAIL
    I have TAIL, which drugs should I avoid
    drugs to avoid in TAIL
    Should HEAD be avoided in TAIL
    Should a patient with TAIL avoid HEAD
    Is HEAD dangerous for people with TAIL

safety:
  opposites: [contraindication]
  nouns: [safety]
  phrases: [safe in, safe for, safe during]
  questions: |
    Is HEAD safe
    How safe is HEAD
    Is it safe to take HEAD
    Is HEAD okay to use
    Which drugs are safe in TAIL
    What can be safely given to a patient with TAIL
    Which medicines are allowed with TAIL
    What is harmless for people with TAIL
    Can a patient with TAIL take HEAD
    Can I use HEAD if I have TAIL
    Can HEAD be given in TAIL
    Is it okay to give HEAD to someone with TAIL

off-label use:
  symmetric: true
  nouns: [off-label use, off label use, off-label indication, off-label treatment]
  phrases: [used off-label for, used off label for]
  questions: |
    Which drugs are prescribed off-label for TAIL
    What is given off label in TAIL
    What treats TAIL off-label
    What does HEAD treat off label
    What are the unapproved uses of HEAD

prevention:
  nouns: [prevention, prophylaxis, preventive measure]
  inverse_verbs: [prevent, protect against]
  questions: |
    How can HEAD be prevented
    How to prevent HEAD
    How to prevent the occurrence of HEAD
    How do I avoid getting HEAD
    How can I avoid HEAD
    How can HEAD be avoided
    How can I protect myself from HEAD
    What can I do to keep from catching HEAD
    How do you stop HEAD from developing
    What lowers the risk of HEAD
    What reduces the chance of HEAD
    What is used to prevent HEAD
    Which drug is given to prevent HEAD
    Is HEAD preventable
    preventing HEAD
    What does TAIL protect against
    What is TAIL used to prevent
    Does TAIL reduce the risk of HEAD

cause:
  inverse_fallbacks: [side effect, complication, imaging finding]
  nouns: [cause, etiology, aetiology, causative agent, causative organism, pathogen]
  inverse_nouns: [consequence, result]
  verbs: [result from, arise from, stem from]
  inverse_verbs: [cause, lead to, result in, give rise to]
  phrases: [due to, secondary to]
  questions: |
    Why does HEAD happen
    Why does HEAD occur
    Why do people get HEAD
    Why do I have HEAD
    What brings on HEAD
    What brings about HEAD
    What is behind HEAD
    What is responsible for HEAD
    What is the reason for HEAD
    What is the origin of HEAD
    What is the underlying cause of HEAD
    What are the causes of HEAD
    Where does HEAD come from
    Which organism causes HEAD
    Which bacteria cause HEAD
    Which virus is responsible for HEAD
    What induces HEAD
    What triggers HEAD
    HEAD causes
    What can TAIL bring about
    What is TAIL responsible for
    What happens as a result of TAIL
    What does TAIL induce
    What does TAIL trigger
    Can TAIL give you HEAD
    Can TAIL trigger HEAD
    Can TAIL induce HEAD
    Is TAIL responsible for HEAD
    Can you get HEAD from TAIL

risk factor:
  nouns: [risk factor, predisposing factor]
  inverse_verbs: [predispose to, increase the risk of, raise the risk of]
  spellings: [risk]
  inverse_spellings: [predisposes, increases risk of]
  questions: |
    What makes HEAD more likely
    What puts someone at risk of HEAD
    What increases my chances of getting HEAD
    Which factors contribute to HEAD
    What does TAIL put you at risk for
    Does TAIL make HEAD more likely

complication:
  head_type: disease
  nouns: [complication, sequela, sequelae]
  inverse_verbs: [complicate]
  questions: |
    What can HEAD progress to
    What can HEAD turn into
    What complications can HEAD cause
    What complications can arise from HEAD
    What happens if HEAD is left untreated
    Can HEAD progress to TAIL

symptom:
  head_type: disease
  nouns: [symptom, sign, manifestation, clinical feature, presentation, phenotype, signs and symptoms]
  verbs: [present with, manifest as]
  spellings: [presents, disease phenotype positive]
  questions: |
    How does HEAD present
    How does HEAD manifest
    How does HEAD show itself
    What does HEAD feel like
    How do I know if I have HEAD
    What symptoms does HEAD cause
    What symptom does HEAD produce
    What kind of symptoms will HEAD bring to the patient
    What symptoms come with HEAD
    Which symptoms are seen in HEAD
    Which symptoms are associated with HEAD
    Which symptoms suggest HEAD
    Which signs point to HEAD
    What do patients with HEAD complain of
    What would someone with HEAD experience
    What are the warning signs of HEAD
    What is the clinical picture of HEAD
    Which disease has the symptom TAIL
    In which diseases is TAIL a symptom
    What could TAIL indicate
    What does TAIL suggest
    Do patients with HEAD have TAIL

side effect:
  head_type: drug
  nouns: [side effect, side-effect, adverse effect, adverse reaction, adverse event, adverse drug reaction, unwanted effect, undesirable effect]
  spellings: [drug effect, causes side effect]
  questions: |
    What side effects does HEAD cause
    What side effects can I expect from HEAD
    What side effects are associated with HEAD
    What reactions can HEAD cause
    What are the bad effects of HEAD
    What are the negative effects of taking HEAD
    What are the downsides of HEAD
    What are the risks of taking HEAD
    What problems can I get from taking HEAD
    What harm can HEAD do
    What are the dangers of using HEAD
    How will HEAD make me feel
    Can HEAD make you sick
    Does HEAD have side effects
    Are there any bad reactions to HEAD
    What adverse events have been reported with HEAD
    What are the toxicities of HEAD
    Which drugs cause TAIL as a side effect
    Which medicine has the side effect TAIL
    Can taking HEAD make me TAIL

interaction:
  symmetric: true
  nouns: [interaction, drug interaction, drug-drug interaction]
  verbs: [interact with, interfere with]
  spellings: [interacts, drug drug]
  questions: |
    What reacts with HEAD
    What other medicines affect HEAD
    What is incompatible with HEAD
    Which supplements clash with HEAD
    Does HEAD interact with other drugs
    How does HEAD interact with other medications
    Does HEAD interact
    Is there an interaction between HEAD
    Is there an interaction between HEAD and TAIL

incompatibility:
  symmetric: true
  fallbacks: [interaction, contraindication]
  cues: [not, never, avoid]
  questions: |
    What should not be taken with HEAD
    What should I not mix with HEAD
    Which drugs cannot be combined with HEAD
    Which medicines should not be used together with HEAD
    Which foods should I avoid while taking HEAD
    What should I not eat or drink when on HEAD
    What should I avoid when taking HEAD

compatibility:
  symmetric: true
  opposites: [contraindication]
  related: [interaction]
  phrases: [compatible with]
  questions: |
    Can I take HEAD with TAIL
    Can HEAD be taken together
    Can I mix HEAD with TAIL
    Is it safe to combine HEAD with TAIL
    Can HEAD be given at the same time as TAIL
    Is it okay to use HEAD while on TAIL
    What can be safely taken with HEAD
    Which drugs can be combined with HEAD

dose:
  descriptive: true
  head_type: drug
  nouns: [dose, dosage, dosing, posology]
  questions: |
    How much HEAD should I take
    How much HEAD can I take in a day
    How much HEAD is given
    How much HEAD is safe
    How much HEAD do I need
    How much of HEAD to use
    How many mg of HEAD should be taken
    How many milligrams is a HEAD tablet
    How many HEAD pills can I take per day
    How many tablets of HEAD at a time
    How many units of HEAD do I inject
    How many drops of HEAD should be used
    How is HEAD dosed
    At what dose is HEAD prescribed
    What dose of HEAD should be given
    What is the recommended dose of HEAD
    What is the normal daily amount of HEAD
    What is the right quantity of HEAD to take
    What is the dose range for HEAD
    What is the dosing regimen of HEAD
    What strengths does HEAD come in
    What doses of HEAD are available
    What is the limit on HEAD in 24 hours
    HEAD how much to take
    HEAD mg per day

overdose:
  descriptive: true
  head_type: drug
  nouns: [overdose, overdosage]
  questions: |
    What happens if I take too much HEAD
    What if someone swallowed too many HEAD pills
    How much HEAD is too much
    How much HEAD is toxic
    How much HEAD does it take to overdose
    Can you overdose on HEAD
    What is the lethal dose of HEAD
    What happens in an overdose of HEAD
    I accidentally took a double dose of HEAD, what should I do
    I took an extra HEAD by mistake
    HEAD poisoning

missed dose:
  nouns: [missed dose]
  questions: |
    What if I miss a dose of HEAD
    I forgot to take my HEAD, what do I do
    What happens if I skip HEAD for a day
    Should I take HEAD late if I forget it

administration:
  descriptive: true
  head_type: drug
  nouns: [administration, route of administration, directions, instructions]
  spellings: [route, usage, administered by, administered via]
  questions: |
    How do I take HEAD
    How should HEAD be taken
    How is HEAD taken
    How to use HEAD
    How to take HEAD properly
    How is HEAD given
    How is HEAD administered
    How do you apply HEAD
    How do I inject HEAD
    How to prepare HEAD for use
    How do I mix HEAD
    How often should I take HEAD
    How often is HEAD given
    How many times a day do I use HEAD
    How far apart should HEAD be taken
    How long should I take HEAD
    How long can one stay on HEAD
    How long before a meal should I take HEAD
    When should I take HEAD
    When to use HEAD
    When is the best time of day to take HEAD
    What time should HEAD be taken, morning or night
    What is the correct way to use HEAD
    What is the schedule for HEAD
    By which route is HEAD given
    Where do I apply HEAD
    Where is HEAD injected
    Where should I put the HEAD patch
    Should HEAD be taken with food
    Do I take HEAD on an empty stomach
    Should I take HEAD before or after eating
    Can HEAD be taken at bedtime
    Can I crush HEAD
    Can HEAD tablets be split or cut in half
    Should HEAD be chewed or swallowed whole
    Can HEAD be dissolved in water
    HEAD how to take
    Is HEAD given by mouth or by injection

discontinuation:
  descriptive: true
  head_type: drug
  nouns: [discontinuation, withdrawal, tapering]
  questions: |
    How do I stop taking HEAD
    How to come off HEAD
    How do you get off HEAD safely
    How should HEAD be tapered
    How to wean off HEAD
    How to taper off of HEAD
    How is HEAD discontinued
    How do I quit HEAD
    How slowly should I reduce HEAD
    Can I stop HEAD suddenly
    Can you quit HEAD cold turkey
    When can I stop using HEAD
    When should HEAD be stopped
    What happens when you stop taking HEAD
    What are the withdrawal symptoms of HEAD
    How long does withdrawal from HEAD last
    stopping HEAD

onset:
  descriptive: true
  nouns: [onset, onset of action]
  spellings: [onset and duration, time to onset]
  questions: |
    How long does HEAD take to work
    How long does it take for HEAD to kick in
    How long before HEAD starts working
    How long until HEAD takes effect
    How soon will I feel HEAD
    How quickly does HEAD act
    How fast does HEAD work
    When does HEAD begin to work
    When will I see results from HEAD
    When does HEAD reach its peak
    How many days for HEAD to become effective

duration:
  descriptive: true
  nouns: [duration, duration of action]
  spellings: [onset and duration]
  questions: |
    How long does HEAD last
    How long do the effects of HEAD last
    How long does HEAD keep working
    How long is HEAD effective
    How many hours does HEAD work for
    When does HEAD wear off
    How long does HEAD stay in your system
    How long does HEAD remain in the body
    How long until HEAD is out of my blood
    How long does it take HEAD to leave the body

half-life:
  head_type: drug
  nouns: [half-life, half life, elimination half-life]

alternative:
  symmetric: true
  nouns: [alternative, substitute, replacement]
  verbs: [replace]
  questions: |
    What can I take instead of HEAD
    What can be used in place of HEAD
    What else can I use rather than HEAD
    What can I switch to from HEAD
    Which drugs are similar to HEAD
    What is comparable to HEAD
    What is equivalent to HEAD
    What other drugs are like HEAD
    Is there something else that works like HEAD
    Is there an alternative to HEAD
    What are the alternatives to HEAD

appearance:
  descriptive: true
  visible: true
  nouns: [appearance, color, colour]
  spellings: [looks like]
  fallbacks: [imaging finding]
  questions: |
    What does HEAD look like
    What does a HEAD pill look like
    What color is HEAD
    What colour are HEAD tablets
    What is the imprint on HEAD
    What markings are on the HEAD capsule
    How do I recognize HEAD
    How can I identify a HEAD pill
    Does HEAD come in different colors

brand name:
  head_type: drug
  nouns: [brand name, brand, trade name, tradename, proprietary name]
  inverse_nouns: [generic name, generic]
  phrases: [sold as, marketed as]
  questions: |
    Under what name is HEAD sold
    What is HEAD called at the pharmacy
    Which brands of HEAD are there
    What is the commercial name of HEAD
    What is HEAD generic for

alias:
  symmetric: true
  fallbacks: [brand name]
  nouns: [alias, synonym, other name, alternative name]
  phrases: [also known as, also called]
  spellings: [aliases, aka, same as, exact synonym, alt label]
  questions: |
    What is another name for HEAD
    What else is HEAD called
    What other names does HEAD go by
    What is HEAD known as
    Is HEAD the same as TAIL
    Is HEAD another term for TAIL

ingredient:
  nouns: [ingredient, active ingredient, composition, constituent, active substance]
  verbs: [contain]
  phrases: [made of, made from]
  fallbacks: [component]
  questions: |
    What is in HEAD
    What is inside a HEAD tablet
    What ingredients are in HEAD
    What goes into HEAD
    What is HEAD derived from
    Which substances make up HEAD
    Which chemicals are in HEAD
    What fillers does HEAD have
    Which products have TAIL in them
    Is there TAIL in HEAD
    Does HEAD have TAIL in it

manufacturer:
  head_type: drug
  nouns: [manufacturer, maker, producer]
  inverse_verbs: [manufacture]
  phrases: [made by]
  questions: |
    Who makes HEAD
    Who produces HEAD
    Who markets HEAD
    Which company makes HEAD
    Which pharmaceutical firm supplies HEAD
    Where is HEAD manufactured
    Which drugs does TAIL make

mechanism of action:
  descriptive: true
  nouns: [mechanism of action, mechanism, mode of action, pharmacodynamics]
  spellings: [moa, action, acts by, works by]
  questions: |
    How does HEAD work
    How does HEAD act
    How does HEAD work in the body
    How does HEAD exert its effect
    How does HEAD do its job
    Why does HEAD work
    In what way does HEAD act on the body
    By what mechanism does HEAD act
    What is the action of HEAD
    What is the pharmacology of HEAD
    Explain how HEAD works
    HEAD how it works
    Which drugs work by TAIL

activity:
  descriptive: true
  fallbacks: [function, mechanism of action]
  questions: |
    What does HEAD do
    What does HEAD do in the body
    What does HEAD do to you
    What is HEAD supposed to do
    How does HEAD affect the body

storage:
  descriptive: true
  head_type: drug
  nouns: [storage, storage condition]
  phrases: [stored at]
  questions: |
    How should HEAD be stored
    How do I store HEAD
    Where should I keep HEAD
    At what temperature should HEAD be kept
    Does HEAD need to be refrigerated
    Should HEAD go in the fridge
    Can HEAD be frozen
    Can HEAD be left out at room temperature
    How long does HEAD keep after opening
    What is the shelf life of HEAD
    When does HEAD expire
    How do I dispose of unused HEAD

cost:
  nouns: [cost, price]
  questions: |
    How much does HEAD cost
    How much is HEAD at the pharmacy
    Is HEAD expensive
    Does insurance cover HEAD
    What is cheaper than HEAD

availability:
  nouns: [availability, legal status]
  questions: |
    Where can I buy HEAD
    Is HEAD available over the counter
    Do I need a prescription for HEAD
    Is HEAD a controlled substance
    Has HEAD been recalled
    Is HEAD still on the market

effectiveness:
  nouns: [effectiveness, efficacy, success rate]
  questions: |
    How effective is HEAD
    How well does HEAD work
    Does HEAD really work
    How strong is HEAD

precaution:
  nouns: [precaution, warning]
  questions: |
    What should I be careful about with HEAD
    What should I watch out for when using HEAD
    What should I know before starting HEAD

monitoring:
  nouns: [monitoring]
  inverse_verbs: [monitor]
  spellings: [monitor, requires monitoring, requires monitoring of, monitoring test]
  questions: |
    What should be monitored on HEAD
    What needs to be checked while taking HEAD
    Which blood tests are required during HEAD
    How is HEAD followed up

antidote:
  nouns: [antidote, reversal agent]
  inverse_verbs: [reverse, counteract]
  questions: |
    How is HEAD reversed
    What is given to reverse HEAD
    What is the antidote to HEAD

class:
  nouns: [class, drug class, category, classification, family]
  inverse_nouns: [subtype, example, subclass]
  phrases: [a kind of, a type of, a form of, classified as]
  spellings: [is a, isa, instance of, type, type of, kind of, child of, narrower than, sub class of, pharmacologic class]
  inverse_spellings: [inverse isa, parent of, broader than, divided into]
  questions: |
    What kind of drug is HEAD
    What type of medicine is HEAD
    What sort of disease is HEAD
    What class is HEAD in
    Which class does HEAD belong to
    Which group of drugs does HEAD belong to
    How is HEAD classified
    What are the types of TAIL
    What kinds of TAIL are there
    Which drugs are in the class TAIL
    Which drugs belong to the TAIL class
    Which drugs are TAIL
    Is HEAD a TAIL
    Is HEAD an TAIL

definition:
  visible: true
  fallbacks: [class]
  nouns: [definition, description, meaning]
  phrases: [defined as]
  questions: |
    What is HEAD
    What are HEAD
    What is a HEAD
    What is the HEAD
    What exactly is HEAD
    What does HEAD mean
    What is meant by HEAD
    Define HEAD
    Describe HEAD
    Explain HEAD
    Tell me about HEAD

diagnosis:
  head_type: disease
  nouns: [diagnosis, diagnostic test, test, investigation, workup]
  inverse_verbs: [diagnose, detect, confirm]
  spellings: [examination]
  questions: |
    How is HEAD diagnosed
    How do doctors test for HEAD
    How do you check for HEAD
    Which test confirms HEAD
    Which test is used to diagnose HEAD
    Which examination should be ordered for HEAD
    What imaging is used to detect HEAD
    What is TAIL used to diagnose
    What does TAIL test for

imaging finding:
  head_type: disease
  nouns: [imaging finding, imaging sign, imaging feature, imaging appearance, radiological sign, radiologic sign,
    radiographic sign, radiological finding, radiographic finding]
  questions: |
    What does HEAD look like on imaging
    How does HEAD appear on imaging
    What is seen on imaging in HEAD
    Which imaging signs suggest HEAD

differential diagnosis:
  inverse_fallbacks: [symptom]
  symmetric: true
  nouns: [differential diagnosis, differential]

resemblance:
  symmetric: true
  fallbacks: [differential diagnosis]
  verbs: [mimic, resemble]
  phrases: [mistaken for, confused with]

prognosis:
  head_type: disease
  nouns: [prognosis, outlook, outcome]
  questions: |
    How serious is HEAD
    Is HEAD fatal
    Can you die from HEAD
    Will I recover from HEAD
    How long can you live with HEAD

survival:
  nouns: [survival, survival rate, life expectancy]

mortality:
  nouns: [mortality, mortality rate, death rate]

prevalence:
  nouns: [prevalence, epidemiology]
  questions: |
    How common is HEAD
    How many people have HEAD
    How rare is HEAD
    How often does HEAD occur

susceptible population:
  head_type: disease
  nouns: [susceptible population, risk group]
  spellings: [frequent population]
  questions: |
    Who gets HEAD
    Who is at risk of HEAD
    Who is most likely to develop HEAD
    Who is susceptible to HEAD
    Who is prone to HEAD
    Which people does HEAD affect
    In which age group is HEAD common

transmission:
  head_type: disease
  nouns: [transmission, route of transmission, mode of transmission]
  inverse_verbs: [transmit]
  spellings: [spread by, transmitted via, transmitted through]
  questions: |
    How is HEAD spread
    How does HEAD spread
    How do you catch HEAD
    How is HEAD passed from person to person
    Is HEAD spread by TAIL

infectivity:
  head_type: disease
  nouns: [infectivity, contagiousness]
  questions: |
    Is HEAD contagious
    Is HEAD infectious
    How contagious is HEAD
    Can I catch HEAD from someone
    Is HEAD communicable

incubation period:
  nouns: [incubation period, incubation]

inheritance:
  nouns: [inheritance, mode of inheritance, inheritance pattern]
  questions: |
    How is HEAD inherited
    Is HEAD hereditary
    Does HEAD run in families

specialist:
  nouns: [specialist, specialty, department]
  questions: |
    Who treats HEAD
    Which doctor should I see for HEAD
    What kind of doctor treats HEAD
    Where can I get treated for HEAD

location:
  visible: true
  nouns: [location, position, site, finding site]
  verbs: [occur in]
  phrases: [located in, found in, situated in]
  spellings: [localizes, located at]
  fallbacks: [affected site]
  questions: |
    Where is HEAD located
    Where is HEAD found
    Where in the body is HEAD
    Where does HEAD occur
    Where does HEAD lie anatomically
    Where is HEAD normally situated
    Where is HEAD
    In which organ does HEAD develop
    In which part of the body is HEAD found
    Which diseases occur in TAIL

affected site:
  verbs: [affect]
  nouns: [affected organ]
  fallbacks: [location]
  questions: |
    Which organ does HEAD affect
    Which part of the body is affected by HEAD
    Which organs are involved in HEAD
    Which diseases affect TAIL

component:
  nouns: [component, part]
  inverse_verbs: [belong to]
  verbs: [consist of, comprise, include]
  phrases: [composed of, made up of]
  inverse_phrases: [part of, a member of]
  inverse_spellings: [system, organ system, body system]
  questions: |
    Which system does TAIL belong to
    Which organ system is TAIL part of
    Which body system is TAIL in
    What system includes TAIL
    To which system does TAIL belong
    Which organs belong to HEAD
    Which organs are part of HEAD
    Which organs are in HEAD
    Which organs make up HEAD
    Which structures form HEAD
    What are the parts of HEAD
    Do any of the organs belong to HEAD
    Is there an organ that belongs to HEAD

function:
  nouns: [function, role, job]
  spellings: [effect]
  questions: |
    What role does HEAD play in the human body
    What function does HEAD perform
    What function does HEAD serve
    What is the task of HEAD
    What is the physiological role of HEAD
    Which organ is responsible for TAIL
    Which organ is used for TAIL
    Which organ performs TAIL
    Which organ can TAIL
    Which organ TAIL
    Which organs help to TAIL
    Which structure has the function of TAIL
    Which tissue is involved in TAIL
    Is there an organ that TAIL
    Is there an organ that can TAIL
    Are there organs that could be used for TAIL
    Are there some organs TAIL

effect:
  nouns: [effect]
  fallbacks: [function]
  inverse_fallbacks: [cause]
  questions: |
    What is the effect of HEAD
    What are the effects of HEAD
    What effect does HEAD have
    Which organ has the effect of TAIL
    Is there an organ which has the effect of TAIL

size:
  visible: true
  nouns: [size, dimension]
  questions: |
    How big is HEAD
    How large is HEAD normally

shape:
  visible: true
  fallbacks: [appearance]
  nouns: [shape]
  questions: |
    What shape is HEAD
    How is HEAD shaped

blood supply:
  nouns: [blood supply, arterial supply]
  inverse_verbs: [supply]
  questions: |
    Which artery supplies HEAD
    Which vessel supplies blood to HEAD
    Where does HEAD get its blood from

innervation:
  nouns: [innervation, nerve supply]
  inverse_verbs: [innervate]
  questions: |
    Which nerve supplies HEAD
    Which nerve innervates HEAD
    Which muscles does TAIL innervate

target:
  head_type: drug
  tail_type: protein
  nouns: [target, molecular target, drug target]
  verbs: [target, act on, bind to, bind]
  unoriented_spellings: [target, drug protein]
  questions: |
    Which protein does HEAD target
    Which receptor does HEAD bind
    Which genes are targeted by HEAD
    What are the targets of HEAD

metabolism:
  head_type: drug
  tail_type: protein
  nouns: [metabolism]
  inverse_verbs: [metabolize, metabolise]
  phrases: [broken down by, a substrate of]
  unoriented_spellings: [enzyme]
  questions: |
    Which enzyme metabolizes HEAD
    Which enzymes break down HEAD
    Which enzymes process HEAD
    How is HEAD metabolized
    What are the enzymes of HEAD
    What are the substrates of TAIL

absorption:
  nouns: [absorption]
  inverse_verbs: [absorb]

excretion:
  nouns: [excretion, elimination, route of elimination]
  inverse_verbs: [excrete, eliminate]
  questions: |
    How is HEAD excreted
    How is HEAD cleared from the body

inhibition:
  verbs: [inhibit, block]
  inverse_nouns: [inhibitor, blocker]

activation:
  verbs: [activate, stimulate]
  inverse_nouns: [activator]

increase:
  verbs: [increase, raise, elevate]

decrease:
  verbs: [decrease, lower, reduce]

aggravation:
  verbs: [worsen, aggravate, exacerbate]
  questions: |
    What makes TAIL worse
    Which drugs make TAIL worse
    Can HEAD make TAIL worse

association:
  symmetric: true
  nouns: [association]
  phrases: [associated with, linked to, related to]
  spellings: [associates, disease protein, associated gene]
  questions: |
    Which genes are associated with HEAD
    Which proteins are linked with HEAD
    Which diseases are connected to HEAD
    Which genes are implicated in HEAD

# The last three entries are not relations. `any` matches every relation of the graph.
any:
  symmetric: true
  questions: |
    How are HEAD related
    How are HEAD connected
    How is HEAD related to TAIL
    How does HEAD relate to TAIL
    What is the relationship between HEAD
    What is the relation between HEAD
    What is the link between HEAD
    What is the connection of HEAD to TAIL
    What do HEAD have in common
    What do HEAD share
    What is common to HEAD
    What is shared by HEAD
    What are the similarities between HEAD

image:
  questions: |
    Is HEAD normal
    Is HEAD healthy
    Is HEAD abnormal
    Does HEAD look normal
    Does HEAD appear enlarged
    Is HEAD enlarged
    Is HEAD present
    Is HEAD visible
    Is HEAD seen
    Is HEAD shown
    Is HEAD affected
    Is HEAD intact
    Is HEAD fractured
    Is HEAD displaced
    Is HEAD dilated
    Is HEAD symmetric
    Is HEAD on the left or the right
    Is there HEAD
    Is there any HEAD
    Is there a HEAD
    Are there any HEAD
    Is there evidence of HEAD
    Are there signs of HEAD
    Is there HEAD in the TAIL
    Is there an abnormality in HEAD
    Is this HEAD
    Is this a HEAD
    Is this a study of HEAD
    Was this taken by HEAD
    Was contrast used
    Can you see HEAD
    Can HEAD be observed
    Does HEAD exist
    Does the patient have HEAD
    Does the image show HEAD
    Does the picture contain HEAD
    Where is HEAD in this image
    Where is the abnormality
    Where is the lesion located
    Which side is HEAD on
    Which side is abnormal
    On which side is the lesion
    Which lobe is involved
    Which is bigger, HEAD or TAIL
    Which is smaller, HEAD
    Which organ is abnormal
    Which organ is affected
    Which organs are visible
    Which organ is the largest
    Which part of the body is this
    Which part of the body does this image belong to
    Which organ system is imaged
    Which plane is this
    In what plane was this scanned
    What is the main organ
    What is the abnormality
    What is wrong with HEAD
    What is abnormal about HEAD
    What is the diagnosis
    What is the most likely diagnosis
    What is the finding
    What is this
    What is shown
    What is seen in HEAD
    What is the arrow pointing to
    What is next to HEAD
    What is the density of HEAD
    What is the condition of HEAD
    What lesion is seen
    What disease is this
    What diseases are included
    What region is shown
    What modality is this
    What imaging modality was used
    What type of scan is this
    What kind of image is this
    What is the weighting
    What view is this
    How was this image taken
    How many HEAD are there
    How many lesions are seen
    How many organs are there
    How does HEAD appear
    How would you describe the lesion
    Is the patient male or female
    Is the left side abnormal

other:
  questions: |
    What is the difference between HEAD
    How does HEAD differ from TAIL
    Which is better, HEAD
    Is HEAD stronger than TAIL
    Is HEAD worse than TAIL
    HEAD versus TAIL
    Who discovered HEAD
    Who invented HEAD
    When was HEAD discovered
    When was HEAD approved
    What is the history of HEAD
    Why is it called HEAD
    How do you pronounce HEAD
    How do you spell HEAD
    What does HEAD taste like
    What does HEAD smell like
    Is HEAD addictive
    Does HEAD show up on a drug test
    What are the stages of HEAD
    What research is being done on HEAD
    What is the code for HEAD
    What is the chemical formula of HEAD
    Can I drive with HEAD
    Can I travel with HEAD
    What should I eat with HEAD
    Why is HEAD not working
    Why does the treatment of HEAD fail
    How long does the treatment of HEAD take
    When should treatment for HEAD start
    When do the symptoms of HEAD appear
    How long do the symptoms of HEAD last
    How long do the side effects of HEAD last
    How common are the side effects of HEAD
    HEAD
    Hello
    Thank you
    What is the weather today
    What can you do
    Write a poem about HEAD
