//! The tiny model and the block lists on one core: `cargo bench --bench level2 -- FILE.csv LABEL_COLUMN`.

use backstop_fallback_models::{Example, Features, NgramModel, Report, RuleList, Rules};
use backstop_guards::Bound;
use std::{error::Error, hint::black_box, time::Instant};

const SPLITS: u64 = 10;
const TERMS: usize = 100_000;

struct Row {
    text: String,
    features: Features,
    block: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect();
    let [file, label] = &arguments[..] else { return Err("name a CSV file and its column of labels".into()) };
    let (mut file, mut rows) = (csv::Reader::from_path(file)?, Vec::new());
    for row in file.deserialize::<std::collections::HashMap<String, String>>() {
        let row = row?;
        rows.push(Row {
            text: row["text"].clone(),
            features: Features::of(&row["text"]),
            block: row[label] == "1",
        });
    }
    let all: Vec<_> = rows.iter().collect();
    for size in [5000, 15_000, 20_000].into_iter().filter(|size| *size < rows.len()) {
        accuracy(&format!("{size} rows"), |_| all.clone(), |_| size)?;
    }
    let thinned = |random: &mut fastrand::Rng| {
        let (flagged, mut rows): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.block);
        rows.extend(random.choose_multiple(flagged, rows.len() / 19));
        rows
    };
    accuracy("thinned to 5%", thinned, |rows| rows * 3 / 4)?;
    speed(&all)?;
    block_lists(&all)
}

fn train(rows: &[&Row]) -> Result<NgramModel, Box<dyn Error>> {
    let examples = rows.iter().map(|row| Example {
        features: &row.features,
        block: row.block,
        categories: &[],
        sets_bound: true,
    });
    Ok(NgramModel::train(&Vec::from_iter(examples), Bound::default())?.0)
}

/// Trains on random rows and tries the rest. It gives the mean and the worst of the splits.
fn accuracy<'a>(
    name: &str,
    pick: impl Fn(&mut fastrand::Rng) -> Vec<&'a Row>,
    taught: impl Fn(usize) -> usize,
) -> Result<(), Box<dyn Error>> {
    let mut shares = Vec::new();
    for seed in 0..SPLITS {
        let mut random = fastrand::Rng::with_seed(9000 + seed);
        let (mut rows, mut report) = (pick(&mut random), Report::default());
        random.shuffle(&mut rows);
        let (trained, held_out) = rows.split_at(taught(rows.len()));
        let model = train(trained)?;
        held_out
            .iter()
            .for_each(|row| report.count(&row.features, &[], model.guess(&row.features), row.block));
        let [missed, wrong] =
            report.all().errors().map(|(errors, trials)| errors as f64 / trials.max(1) as f64);
        shares.push([report.all().decided_share(), missed, wrong].map(|share| 100.0 * share));
    }
    let column = |index: usize| shares.iter().map(move |split| split[index]);
    let [decided, missed, wrong] = [0, 1, 2].map(|index| column(index).sum::<f64>() / SPLITS as f64);
    let (least, [most_missed, most_wrong]) =
        (column(0).fold(100.0, f64::min), [1, 2].map(|index| column(index).fold(0.0, f64::max)));
    println!(
        "{name}: decides {decided:.1}% ({least:.1}%), misses {missed:.1}% ({most_missed:.1}%), wrong blocks {wrong:.1}% ({most_wrong:.1}%)"
    );
    Ok(())
}

fn speed(rows: &[&Row]) -> Result<(), Box<dyn Error>> {
    let (taught, began) = (&rows[..rows.len().min(20_000)], Instant::now());
    taught.iter().for_each(|row| _ = black_box(Features::of(&row.text)));
    let model = train(taught)?;
    println!(
        "training on {} texts: {:.2?}; the file is {} KiB",
        taught.len(),
        began.elapsed(),
        model.to_bytes().len() >> 10
    );
    time_each("guess", rows, |text| _ = black_box(model.guess(&Features::of(text))));
    Ok(())
}

/// Made-up words and phrases, half of them in Chinese characters.
fn block_lists(rows: &[&Row]) -> Result<(), Box<dyn Error>> {
    let mut random = fastrand::Rng::with_seed(1);
    let terms = (0..TERMS).map(|number| match number % 4 {
        0 => (0..random.usize(5..10)).map(|_| random.lowercase()).collect(),
        1 => (0..11).map(|index| if index == 5 { ' ' } else { random.lowercase() }).collect(),
        _ => (0..random.usize(2..5)).map(|_| random.char('\u{4e00}'..='\u{9fa5}')).collect(),
    });
    let (list, began) = (RuleList { terms: terms.collect(), ..Default::default() }, Instant::now());
    let rules = Rules::new(&[list])?;
    println!("loading {TERMS} terms: {:.2?}", began.elapsed());
    // No list applies, so each text is read to its end.
    time_each("matching", rows, |text| _ = black_box(rules.broken_by(text, |_| false)));
    Ok(())
}

fn time_each(name: &str, rows: &[&Row], run: impl Fn(&str)) {
    let time = |row: &&Row| {
        let began = Instant::now();
        run(&row.text);
        began.elapsed()
    };
    let mut times: Vec<_> = rows.iter().cycle().take(200_000).map(time).collect();
    times.sort();
    let mean = times.iter().sum::<std::time::Duration>() / times.len() as u32;
    println!(
        "{name}: {:.0} a second, {mean:.1?} each, {:.1?} at p99",
        mean.as_secs_f64().recip(),
        times[times.len() * 99 / 100]
    );
}
