//! The manual's settings are real. Its Rust runs as the crate's doc tests.

use backstop::{ProviderSettings, QueueSettings, Settings};
use serde_json::{Value, json};

const SETTINGS: &str = include_str!("../../docs/settings.md");

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

fn fits_schema(file: &Value) -> Result<(), String> {
    let (mut compiler, mut schemas) = (boon::Compiler::new(), boon::Schemas::new());
    compiler.add_resource("urn:settings", Settings::schema()).unwrap();
    let schema = compiler.compile("urn:settings", &mut schemas).unwrap();
    schemas.validate(file, schema).map_err(|error| format!("{error:#}"))
}

#[test]
fn every_settings_file_in_the_manual_is_valid_and_fits_the_schema() {
    let pages = [
        include_str!("../../README.md"),
        SETTINGS,
        include_str!("../../docs/moderation.md"),
        include_str!("../../docs/fallbacks.md"),
        include_str!("../../docs/review.md"),
        include_str!("../../docs/providers.md"),
        include_str!("../../docs/operating.md"),
        include_str!("../../docs/outcomes.md"),
        include_str!("../../docs/drill.md"),
        include_str!("../../docs/schedules.md"),
        include_str!("../../docs/fairness.md"),
        include_str!("../../docs/timing.md"),
    ];
    for page in pages {
        let files = blocks(page, "toml");
        assert!(!files.is_empty());
        for file in files {
            assert_eq!(Settings::parse(file).err(), None, "{file}");
            assert_eq!(fits_schema(&toml::from_str(file).unwrap()), Ok(()), "{file}");
        }
    }
}

#[test]
fn the_schema_refuses_a_misspelt_setting_and_a_value_of_the_wrong_type() {
    for queue in
        [json!({ "concurency": 1 }), json!({ "timeout": 5 }), json!({ "switches": { "level": "best" } })]
    {
        assert!(fits_schema(&json!({ "queues": { "a": queue } })).is_err(), "{queue}");
        assert!(fits_schema(&json!({ "plans": { "p": { "queues": { "a": queue } } } })).is_err(), "{queue}");
    }
}

#[test]
fn the_settings_page_names_every_setting_of_a_queue_and_a_provider() {
    let sections = [json!(QueueSettings::default()), json!(ProviderSettings::default())];
    let inner = sections.iter().flat_map(|section| section.as_object().unwrap().values());
    for name in sections.iter().chain(inner).filter_map(Value::as_object).flat_map(|section| section.keys()) {
        assert!(
            SETTINGS
                .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
                .any(|word| word == name),
            "{name}"
        );
    }
}

#[test]
fn the_readme_shows_the_example_as_it_is() {
    assert_eq!(blocks(include_str!("../../README.md"), "rust"), [include_str!("../../examples/captions.rs")]);
}

#[test]
fn the_page_on_follow_ups_shows_the_example_as_it_is() {
    let shown = blocks(include_str!("../../docs/follow-ups.md"), "rust");
    assert_eq!(shown, [include_str!("../../examples/pipeline.rs")]);
}
