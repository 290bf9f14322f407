use super::*;
use proptest::{prelude::*, test_runner::RngSeed};

fn open(name: &str, bytes: impl AsRef<[u8]>, source: Source) -> Result<Vec<Result<Row, BadRow>>> {
    let bytes = Box::new(std::io::Cursor::new(bytes.as_ref().to_vec()));
    Source { file: name.into(), ..source }.read(bytes, None)?.collect()
}

/// Each row as `id=text`, or as the line of a bad one.
fn read(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    let shown = |row: Result<Row, BadRow>| {
        row.map_or_else(|bad| format!("bad {}", bad.line), |row| format!("{}={}", row.id, row.text))
    };
    open(name, bytes, Source::default()).unwrap().into_iter().map(shown).collect()
}

fn key(name: &str, text: &str) -> backstop_job::Digest {
    open(name, text, Source::default()).unwrap().remove(0).unwrap().key
}

#[test]
fn a_file_as_people_save_it_gives_the_clean_files_rows() {
    let clean = "id,text\na,\"x, \"\"y\"\"\n\nz\"\nb,你好\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = "{\"ID\":\"a\",\"text\":\"x, \\\"y\\\"\\n\\nz\"}\n\n{\"id\":\"b\",\"Text\":\"你好\",\"n\":[]}";
    for (name, bytes) in [
        ("f.csv", clean.into()),
        ("f.csv", format!("\u{feff}{}", clean.replace('\n', "\r\n")).into()),
        ("f.csv", clean.replace('\n', "\r").into()),
        ("f.CSV", "sep=;\nExport;\n;\n ID ;Text;\na;\"x, \"\"y\"\"\n\nz\";\n;;\n\nb;你好".into()),
        ("f.txt", "Export\ntext\tid\n\"x, \"\"y\"\"\n\nz\"\ta\ntext\tid\n你好\tb\n".into()),
        ("f.tsv", "id\ttext\tn\na\t\"x, \"\"y\"\"\n\nz\"\t0\nb\t你好\t0\n".into()),
        ("f", utf16),
        ("f.jsonl", json.into()),
        ("-", json.into()),
    ] {
        assert_eq!(read(name, &bytes), ["a=x, \"y\"\n\nz", "b=你好"], "{}", String::from_utf8_lossy(&bytes));
    }
}

#[test]
fn plain_lines_and_a_single_column_keep_their_commas() {
    assert_eq!(read("f.txt", "one, two\n\n\"three\n"), ["1=one, two", "2=\"three"]);
    assert_eq!(read("f.csv", "text\none, two\n\"a \"\"b\"\"\"\n"), ["1=one, two", "2=a \"b\""]);
}

#[test]
fn a_bad_row_costs_only_itself() {
    let file =
        b"id,text\n1,\"open\n2,fine\n3,\"quoted\"\n4,a,b\n5,\n6,\xff\n7,\"Hi\" she said\n8,\"open\n9,last";
    let rows =
        ["bad 2", "2=fine", "3=quoted", "bad 5", "bad 6", "bad 7", "7=\"Hi\" she said", "bad 9", "9=last"];
    assert_eq!(read("f.csv", file), rows);
    assert_eq!(
        read("f.jsonl", "{\"text\":\"a\"}\n{oops\n{\"text\":{}}\n{\"id\":7,\"text\":\"b\"}"),
        ["1=a", "bad 2", "bad 3", "7=b"]
    );
}

#[test]
fn a_quote_in_an_unquoted_tab_file_is_text() {
    assert_eq!(read("f.tsv", "id\ttext\n1\t\"open\n2\t\"b\" c\n"), ["1=\"open", "2=\"b\" c"]);
    assert_eq!(read("f.tsv", "id\ttext\n1\t\"open\n2\tb\n3\tc\"\n"), ["bad 2", "2=b", "3=c\""]);
}

#[test]
fn a_quoted_text_of_two_lines_between_tabs_is_one_row() {
    assert_eq!(read("f.tsv", "id\ttext\tn\n1\t\"a\nb\"\t0\n"), ["1=a\nb"]);
}

#[test]
fn a_long_numeric_id_keeps_its_digits() {
    assert_eq!(read("f.jsonl", r#"{"id":18446744073709551617,"text":"a"}"#), ["18446744073709551617=a"]);
}

#[test]
fn a_file_that_cannot_be_understood_names_the_cause() {
    for (name, bytes, cause) in [
        ("f.csv", "id,body\n1,x", "--text-column"),
        ("f.csv", "text,Text\na,b", "two columns"),
        ("f.json", "[\n{\"text\":\"a\"},\n1]", "one JSON value"),
        ("f.json", "[{\"text\":\"a\"},\n{\"text\":\"b\"}\n]", "one JSON value"),
        ("-", "id,body\n1,x", "--text-column"),
        ("f.xlsx", "PK\u{3}\u{4}", "save a spreadsheet as CSV"),
        ("f.txt", "Export\nid,text\n1,x", "--format csv"),
        ("f.csv", "i\0d\0", "--encoding utf-16le"),
    ] {
        let error = open(name, bytes, Source::default()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn flags_name_other_columns_and_encodings() {
    let source =
        Source { text_column: Some("内容".into()), encoding: Some(encoding_rs::GBK), ..Default::default() };
    let rows = open("f.csv", encoding_rs::GBK.encode("内容,tenant\n你好,t\n").0, source).unwrap();
    let row = rows[0].as_ref().unwrap();
    assert_eq!((row.text.as_str(), row.tenant.as_deref()), ("你好", Some("t")));
}

#[test]
fn a_key_follows_the_id_tenant_and_text_but_not_the_place() {
    let keys = ["id,text\n1,a", "id,text\n1,b", "id,text\n2,a", "id,text,tenant\n1,a,t", "text\na"]
        .map(|file| key("f.csv", file));
    assert_eq!(std::collections::HashSet::from(keys).len(), keys.len());
    assert_eq!(key("f.txt", "\n\na"), keys[4]);
    assert_eq!(key("f.jsonl", r#"{"id":1,"text":"a"}"#), keys[0]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn what_a_csv_writer_writes_is_read_back(
        texts in prop::collection::vec("[ ,;\"\n\t]{0,3}[a你][a-c ,;|\"\n\t]{0,12}", 1..30),
        separator in prop::sample::select(&b",;\t|"[..]),
    ) {
        // Tabs inside a text of several lines can look like rows of their own, which is reported.
        let is_ambiguous = |text: &String| separator == b'\t' && text.contains('\t') && text.contains('\n');
        let texts: Vec<_> = texts.into_iter().filter(|text| !is_ambiguous(text)).collect();
        let mut writer = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        writer.write_record(["text", "n"]).unwrap();
        texts.iter().for_each(|text| writer.write_record([text.as_str(), "0"]).unwrap());
        let expected: Vec<_> = texts.iter().zip(1..).map(|(text, number)| format!("{number}={text}")).collect();
        prop_assert_eq!(read("f.csv", writer.into_inner().unwrap()), expected);
    }

    #[test]
    fn no_line_of_a_broken_file_goes_unaccounted_for(lines in prop::collection::vec("[\" ]{0,2}x[\" a]{0,3}", 1..12)) {
        let rows = open("f.csv", format!("text\n{}", lines.join("\n")), Source::default()).unwrap();
        let accounted: usize = rows.iter().map(|row| row.as_ref().map_or(1, |row| row.text.matches('x').count())).sum();
        prop_assert_eq!(accounted, lines.len());
    }
}

#[test]
fn json_over_several_lines_is_refused_whole_and_gives_no_payload() {
    for text in ["{\n\"tags\": [\n\"a\"\n]\n}\n", "\r\n[{\"a\": 1},\r\n{\"a\": 2}\r\n]"] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let first = super::payloads(file.path()).unwrap().next().unwrap();
        assert!(first.unwrap_err().to_string().contains("give JSON Lines"));
    }
}
