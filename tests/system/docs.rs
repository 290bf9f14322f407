//! The manual's settings are real. Its Rust runs as the crate's doc tests.

use backstop::Settings;

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn every_settings_file_in_the_manual_is_valid() {
    let pages = [
        include_str!("../../README.md"),
        include_str!("../../docs/settings.md"),
        include_str!("../../docs/moderation.md"),
    ];
    for page in pages {
        let files = blocks(page, "toml");
        assert!(!files.is_empty());
        for file in files {
            assert_eq!(Settings::parse(file).err(), None, "{file}");
        }
    }
}

#[test]
fn the_readme_shows_the_example_as_it_is() {
    assert_eq!(blocks(include_str!("../../README.md"), "rust"), [include_str!("../../examples/captions.rs")]);
}
