use super::*;
use backstop_guards::Counts;
use proptest::{prelude::*, test_runner::RngSeed};
use std::sync::LazyLock;

const FILLER: &str = "the match was today really your post about music this weather again";
const RUDE: [&str; 3] = ["idiot", "moron", "loser"];
const KIND: [&str; 3] = ["thanks", "lovely", "helpful"];

#[derive(Clone)]
struct Text {
    text: String,
    features: Features,
    block: bool,
    categories: Vec<String>,
    sets_bound: bool,
}

impl Text {
    fn new(text: String, block: bool) -> Self {
        Self { features: Features::of(&text), text, block, categories: vec![], sets_bound: true }
    }

    fn in_cyrillic(self) -> Self {
        let shift =
            |letter| char::from_u32(u32::from(letter) + 0x3cf).filter(|_| letter != ' ').unwrap_or(' ');
        Self::new(self.text.chars().map(shift).collect(), self.block)
    }

    fn filed_under(self, category: &str) -> Self {
        Self { categories: vec![category.into()], ..self }
    }
}

fn amid_filler(telling: &[&str], block: bool, random: &mut fastrand::Rng) -> Text {
    let filler: Vec<_> = FILLER.split(' ').collect();
    let mut words: Vec<_> = (0..8).map(|_| filler[random.usize(..filler.len())]).collect();
    words.extend(telling);
    random.shuffle(&mut words);
    Text::new(words.join(" "), block)
}

fn saying(telling: &[&str], block: bool, count: usize, seed: u64) -> Vec<Text> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| amid_filler(telling, block, &mut random)).collect()
}

/// Half are to be blocked. Each has one telling word, but for the `vague` share.
fn texts(count: usize, vague: f64, seed: u64) -> Vec<Text> {
    let mut random = fastrand::Rng::with_seed(seed);
    let text = |_| {
        let block = random.bool();
        let telling = if block { RUDE } else { KIND }[random.usize(..3)];
        amid_filler((random.f64() >= vague).then_some(telling).as_slice(), block, &mut random)
    };
    (0..count).map(text).collect()
}

fn train_to(bound: Bound, texts: &[Text]) -> backstop_job::Result<(NgramModel, Report)> {
    let examples = texts.iter().map(|Text { features, block, categories, sets_bound, .. }| Example {
        features,
        block: *block,
        categories,
        sets_bound: *sets_bound,
    });
    NgramModel::train(&Vec::from_iter(examples), bound)
}

fn train(texts: &[Text]) -> (NgramModel, Report) {
    train_to(Bound::default(), texts).unwrap()
}

/// The shares that it decides, misses and wrongly blocks.
fn shares(model: &NgramModel, texts: &[Text]) -> [f64; 3] {
    let mut counts = Counts::default();
    texts.iter().for_each(|text| counts.add(model.guess(&text.features), text.block));
    [
        (counts.decided, counts.texts),
        (counts.missed, counts.to_block),
        (counts.wrongly_blocked, counts.blocked),
    ]
    .map(|(part, whole)| part as f64 / whole.max(1) as f64)
}

fn in_cyrillic(texts: Vec<Text>) -> Vec<Text> {
    texts.into_iter().map(Text::in_cyrillic).collect()
}

static MODEL: LazyLock<NgramModel> = LazyLock::new(|| train(&texts(3000, 0.2, 1)).0);

#[test]
fn it_decides_most_unseen_texts_within_its_bound() {
    let [decided, missed, wrong] = shares(&MODEL, &texts(4000, 0.2, 2));
    assert!(decided > 0.8 && missed < 0.025 && wrong < 0.025, "{decided} {missed} {wrong}");
}

#[test]
fn a_tighter_bound_errs_less_and_decides_less() {
    let bound = Bound { missed: 0.005, wrong_blocks: 0.005 };
    let (tight, _) = train_to(bound, &texts(3000, 0.2, 1)).unwrap();
    let unseen = texts(4000, 0.2, 2);
    let [decided, missed, wrong] = shares(&tight, &unseen);
    assert!(missed < 0.007 && wrong < 0.007, "{missed} {wrong}");
    assert!((0.7..shares(&MODEL, &unseen)[0]).contains(&decided), "{decided}");
    assert_eq!(tight.bound(), bound);
}

#[test]
fn it_learns_words_that_offend_only_together() {
    let sample = |seed| {
        let rude = [["cats", "stink"], ["dogs", "drool"]].map(|words| (words, true));
        let clean =
            [["cats", "dogs"], ["stink", "drool"], ["a", "b"], ["c", "d"]].map(|words| (words, false));
        let kinds = (seed..).zip(rude.into_iter().chain(clean));
        Vec::from_iter(kinds.flat_map(|(seed, (words, block))| saying(&words, block, 1000, seed)))
    };
    let [decided, ..] = shares(&train(&sample(1)).0, &sample(11));
    assert!(decided > 0.9, "{decided}");
}

#[test]
fn a_hard_script_cannot_hide_behind_an_easy_one() {
    let (model, report) = train(&[texts(9000, 0.0, 1), in_cyrillic(texts(3000, 0.5, 2))].concat());
    let [decided, missed, wrong] = shares(&model, &in_cyrillic(texts(4000, 0.5, 3)));
    assert!(decided > 0.4 && missed < 0.025 && wrong < 0.025, "{decided} {missed} {wrong}");
    assert!(shares(&model, &texts(1000, 0.0, 4))[0] > 0.95);
    assert_eq!((report.groups["script Cyrillic"].texts, report.all().texts), (3000, 12000));
}

#[test]
fn a_script_with_few_examples_is_not_learned() {
    let (model, report) = train(&[texts(1000, 0.0, 1), in_cyrillic(texts(99, 0.0, 2))].concat());
    let unseen = Text::new("your post was lovely".into(), false).in_cyrillic().features;
    assert_eq!((model.guess(&unseen), model.chance(&unseen)), (Guess::Abstain, None));
    assert_eq!(report.groups["script Cyrillic"].decided, 0);
}

#[test]
fn a_rare_category_is_held_to_the_bound_once_it_has_enough_examples() {
    // Threats read like the vague clean texts, and are few enough to fit in the overall bound.
    let with_threats = |count| {
        let threats = saying(&[], true, count, 2).into_iter().map(|text| text.filed_under("threat"));
        train(&[texts(6000, 0.0, 1), saying(&[], false, 500, 3), threats.collect()].concat())
    };
    let missed = |model| shares(model, &saying(&[], true, 500, 4))[1];
    let ((too_few, _), (enough, report)) = (with_threats(20), with_threats(35));
    assert!(missed(&too_few) > 0.5 && missed(&enough) < 0.1, "{} {}", missed(&too_few), missed(&enough));
    assert_eq!((report.groups["category threat"].to_block, report.groups["category threat"].missed), (35, 0));
    assert!(shares(&enough, &saying(&["thanks"], false, 500, 5))[0] > 0.5, "it still allows");
}

#[test]
fn examples_that_set_no_bound_teach_but_prove_nothing() {
    let aside =
        |texts: Vec<Text>| Vec::from_iter(texts.into_iter().map(|text| Text { sets_bound: false, ..text }));
    let (taught, report) = train(&[texts(1000, 0.0, 1), aside(saying(&["numpty"], true, 300, 2))].concat());
    assert!(taught.chance(&saying(&["numpty"], true, 1, 3)[0].features).unwrap() > 0.9);
    assert_eq!(report.all().texts, 1000);

    let (unproven, _) = train(&[texts(150, 0.0, 1), aside(texts(2000, 0.0, 2))].concat());
    assert_eq!(shares(&unproven, &texts(200, 0.0, 3))[0], 0.0);
}

#[test]
fn with_too_little_evidence_it_abstains_however_many_copies_there_are() {
    let few = texts(150, 0.0, 1);
    let (model, report) = train(&vec![few; 20].concat());
    assert_eq!((report.all().texts, report.all().decided), (150, 0));
    assert_eq!(shares(&model, &texts(200, 0.0, 2))[0], 0.0);
}

#[test]
fn it_abstains_on_text_unlike_its_training() {
    let familiar = "thanks your post about this match was really lovely";
    assert_eq!(MODEL.guess(&Features::of(familiar)), Guess::Allow);
    let long = [familiar, FILLER, familiar, "ojalá te mueras pronto"].join(" ");
    for text in
        ["Спасибо за статью", "今天天气很好", "Eres un idiota", &format!("{familiar} 白痴"), &long, "", "👍"]
    {
        assert_eq!(MODEL.guess(&Features::of(text)), Guess::Abstain, "{text}");
    }
}

#[test]
fn one_label_alone_is_refused() {
    let error = train_to(Bound::default(), &saying(&["idiot"], true, 100, 1)).unwrap_err();
    assert!(error.to_string().contains("none to allow"));
}

#[test]
fn the_same_examples_in_any_order_give_the_same_file() {
    let mut reversed = texts(3000, 0.2, 1);
    reversed.reverse();
    assert!(train(&reversed).0.to_bytes() == MODEL.to_bytes());
}

#[test]
fn a_saved_model_opens_the_same() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, MODEL.to_bytes()).unwrap();
    assert!(NgramModel::open(file.path()).unwrap() == *MODEL);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused(at: prop::sample::Index, flip in 1..=255u8) {
        let mut bytes = MODEL.to_bytes();
        let at = at.index(bytes.len());
        prop_assert!(NgramModel::from_bytes(&bytes[..at]).is_err());
        bytes[at] ^= flip;
        prop_assert!(NgramModel::from_bytes(&bytes).is_err());
    }

    #[test]
    fn stored_features_read_back_and_damaged_ones_do_no_harm(text: String, at: prop::sample::Index, flip in 1..=255u8) {
        let features = Features::of(&text);
        let mut bytes = features.to_bytes();
        prop_assert_eq!(Features::from_bytes(&bytes).unwrap(), features);
        let at = at.index(bytes.len());
        prop_assert!(Features::from_bytes(&bytes[..at]).is_err());
        bytes[at] ^= flip;
        if let Ok(damaged) = Features::from_bytes(&bytes) {
            prop_assert!(damaged.buckets.iter().all(|bucket| (*bucket as usize) < ngrams::BUCKETS));
            MODEL.guess(&damaged);
        }
    }
}
