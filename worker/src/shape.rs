//! The JSON Schema of an output type, read off the way that it deserializes.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use serde_reflection::{
    ContainerFormat, Error, Format, Named, Registry, Samples, Tracer, TracerConfig, VariantFormat,
};
use std::any::TypeId;

/// A pass learns half of one variant of each enum that it meets.
const PASSES: usize = 1000;

/// `None` for a type that does not tell, such as an untagged enum.
pub(crate) fn shape_of<T: DeserializeOwned + 'static>() -> Option<Value> {
    if TypeId::of::<T>() == TypeId::of::<Value>() {
        return Some(json!({}));
    }
    let (root, registry) = trace::<T>(Vec::new())?;
    // The type itself stands at the top, where a reader looks first.
    let mut shape = match &root {
        Format::TypeName(name) => container(&registry[name]),
        other => value(other),
    };
    let named = Map::from_iter(registry.iter().map(|(name, format)| (name.clone(), container(format))));
    let text = json!([shape, named]).to_string();
    let used =
        Map::from_iter(named.into_iter().filter(|(name, _)| text.contains(&format!("\"#/$defs/{name}\""))));
    if !used.is_empty() {
        shape["$defs"] = used.into();
    }
    Some(shape)
}

/// The tracer goes on with an inner enum only when told to by name, and names it only when it gives up.
fn trace<T: DeserializeOwned>(mut enums: Vec<String>) -> Option<(Format, Registry)> {
    let (mut tracer, samples) =
        (Tracer::new(TracerConfig::default().is_human_readable(true)), Samples::new());
    let (root, _) = tracer.trace_type_once::<T>(&samples).ok()?;
    for _ in 0..if enums.is_empty() { 0 } else { PASSES } {
        enums.iter().for_each(|name| _ = tracer.check_incomplete_enum(name));
        tracer.trace_type_once::<T>(&samples).ok()?;
    }
    match tracer.registry() {
        Err(Error::MissingVariants(more)) if more.iter().all(|name| !enums.contains(name)) => {
            enums.extend(more);
            trace::<T>(enums)
        }
        // An enum inside a later variant of another is met too seldom to be finished.
        registry => registry.ok().filter(is_finished).map(|registry| (root, registry)),
    }
}

fn is_finished(registry: &Registry) -> bool {
    registry.values().all(|format| match format {
        ContainerFormat::Enum(variants) => variants.keys().copied().eq(0..variants.len() as u32),
        _ => true,
    })
}

fn container(format: &ContainerFormat) -> Value {
    match format {
        ContainerFormat::UnitStruct => value(&Format::Unit),
        ContainerFormat::NewTypeStruct(inner) => value(inner),
        ContainerFormat::TupleStruct(items) => tuple(items),
        ContainerFormat::Struct(fields) => object(fields),
        ContainerFormat::Enum(variants) => {
            let (mut words, mut others) = (Vec::new(), Vec::new());
            for Named { name, value: variant } in variants.values() {
                let inner = match variant {
                    VariantFormat::NewType(inner) => value(inner),
                    VariantFormat::Tuple(items) => tuple(items),
                    VariantFormat::Struct(fields) => object(fields),
                    VariantFormat::Unit | VariantFormat::Variable(_) => {
                        words.push(name);
                        continue;
                    }
                };
                others.push(closed(Map::from_iter([(name.clone(), inner)]), vec![name]));
            }
            let words = (!words.is_empty()).then(|| json!({ "enum": words }));
            let mut choices = Vec::from_iter(words.into_iter().chain(others));
            if choices.len() == 1 { choices.remove(0) } else { json!({ "anyOf": choices }) }
        }
    }
}

fn value(format: &Format) -> Value {
    let integer = |least: i64, most: u64| json!({ "type": "integer", "minimum": least, "maximum": most });
    match format {
        Format::Variable(_) => json!({}),
        Format::TypeName(name) => json!({ "$ref": format!("#/$defs/{name}") }),
        Format::Unit => json!({ "type": "null" }),
        Format::Bool => json!({ "type": "boolean" }),
        Format::I8 => integer(i8::MIN.into(), i8::MAX as u64),
        Format::I16 => integer(i16::MIN.into(), i16::MAX as u64),
        Format::I32 => integer(i32::MIN.into(), i32::MAX as u64),
        Format::I64 | Format::I128 => integer(i64::MIN, i64::MAX as u64),
        Format::U8 => integer(0, u8::MAX.into()),
        Format::U16 => integer(0, u16::MAX.into()),
        Format::U32 => integer(0, u32::MAX.into()),
        Format::U64 | Format::U128 => integer(0, u64::MAX),
        Format::F32 | Format::F64 => json!({ "type": "number" }),
        Format::Char => json!({ "type": "string", "minLength": 1, "maxLength": 1 }),
        Format::Str => json!({ "type": "string" }),
        Format::Bytes => json!({ "type": "array", "items": value(&Format::U8) }),
        Format::Option(inner) => json!({ "anyOf": [value(inner), value(&Format::Unit)] }),
        Format::Seq(item) => json!({ "type": "array", "items": value(item) }),
        Format::Map { value: item, .. } => json!({ "type": "object", "additionalProperties": value(item) }),
        Format::Tuple(items) => tuple(items),
        Format::TupleArray { content, size } => tuple(&vec![(**content).clone(); *size]),
    }
}

fn tuple(items: &[Format]) -> Value {
    json!({ "type": "array", "prefixItems": Vec::from_iter(items.iter().map(value)), "minItems": items.len(), "items": false })
}

fn object(fields: &[Named<Format>]) -> Value {
    let required = fields.iter().filter(|field| !matches!(field.value, Format::Option(_)));
    let properties = fields.iter().map(|field| (field.name.clone(), value(&field.value)));
    closed(properties.collect(), required.map(|field| &field.name).collect())
}

fn closed(properties: Map<String, Value>, required: Vec<&String>) -> Value {
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

#[cfg(test)]
#[expect(dead_code, reason = "the types are only traced")]
mod tests {
    use super::*;
    use serde::Deserialize;

    #[derive(Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Animal {
        Cat,
        Dog,
        Other(String),
    }

    #[derive(Deserialize)]
    struct Sighting {
        animal: Animal,
        legs: Option<u8>,
    }

    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Either {
        Word(String),
    }

    #[test]
    fn a_shape_has_every_variant_of_an_inner_enum() {
        let shape = shape_of::<Sighting>().unwrap();
        assert_eq!(shape["required"], json!(["animal"]));
        assert_eq!(shape["properties"]["legs"]["anyOf"][0]["maximum"], 255);
        let choices = &shape["$defs"]["Animal"]["anyOf"];
        assert_eq!(
            [&choices[0]["enum"], &choices[1]["required"]],
            [&json!(["cat", "dog"]), &json!(["other"])]
        );
        assert_eq!(
            shape_of::<Vec<String>>(),
            Some(json!({ "type": "array", "items": { "type": "string" } }))
        );
    }

    #[test]
    fn a_type_that_does_not_tell_has_no_shape() {
        assert_eq!([shape_of::<Either>(), shape_of::<Vec<Value>>()], [None, None]);
    }
}
