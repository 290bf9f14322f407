//! Holds a decision to the shape that its job type's workers have published.

use backstop_job::{Error, Json, Result};
use backstop_ledger::Ledger;
use boon::{Compiler, Schemas, SchemeUrlLoader};
use serde_json::Value;

const URL: &str = "urn:decision";

pub(crate) async fn published(ledger: &Ledger, kind: &str) -> Result<Option<Value>> {
    let kinds = ledger.kinds().await?.into_iter();
    let fitting = kinds.filter(|other| other.name.as_ref().is_none_or(|name| name == kind));
    Ok(fitting.max_by_key(|other| other.name.is_some()).and_then(|kind| kind.shape))
}

/// Refuses a decision that does not fit. Of one that does, it gives what the record may show.
pub(crate) fn check(result: &Json, shape: &Value) -> Result<Value> {
    let unreadable =
        |error: &dyn std::error::Error| Error::Unreadable(format!("the shape of a decision: {error:#}"));
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // With no loader, a shape cannot name a file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(URL, shape.clone()).map_err(|error| unreadable(&error))?;
    let schema = compiler.compile(URL, &mut schemas).map_err(|error| unreadable(&error))?;
    let result = serde_json::from_str(result.get()).map_err(|error| unreadable(&error))?;
    if let Err(error) = schemas.validate(&result, schema) {
        let causes =
            Vec::from_iter(error.causes.iter().map(|cause| cause.to_string().replace("at '': ", "")));
        return Err(Error::Invalid(format!(
            "the decision is not this job type's output: {}",
            causes.join("; ")
        )));
    }
    Ok(gist(result, &shape.to_string()))
}

/// A result may itself be content, as a caption is. What is left of it is numbers, flags and the shape's own words.
fn gist(result: Value, shape: &str) -> Value {
    let is_own_word = |word: &str| shape.contains(&Value::from(word).to_string());
    match result {
        Value::String(text) if !is_own_word(&text) => Value::Null,
        Value::Array(_) => Value::Null,
        Value::Object(fields) => {
            let known = fields.into_iter().filter(|(name, _)| is_own_word(name));
            known
                .map(|(name, field)| (name, gist(field, shape)))
                .filter(|(_, field)| !field.is_null())
                .collect()
        }
        choice => choice,
    }
}

#[test]
fn the_record_gets_a_decisions_choices_and_none_of_its_text() {
    use serde_json::json;
    let shape = json!({ "properties": { "animal": { "enum": ["cat", "dog"] }, "legs": {}, "caption": {} } });
    let checked = |result| check(&backstop_job::canonical_json(&result).unwrap(), &shape);
    let result = json!({ "animal": "cat", "legs": 4, "caption": "Ann's cat", "Ann": 1 });
    assert_eq!(checked(result), Ok(json!({ "animal": "cat", "legs": 4 })));
    assert!(checked(json!({ "animal": "cow" })).unwrap_err().to_string().contains("'cat', 'dog'"));
}
