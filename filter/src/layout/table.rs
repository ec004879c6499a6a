//! CSV, TSV and Markdown tables: whole rows, under their header.

use super::extremes::{Column, Notation, Wish, in_thousands};
use super::lines::lines;
use super::passages::{Manner, Passages, Unit};
use super::{Kind, Layout};
use crate::rank::{Engine, Matches, scan};

/// Lines that may stand above the header.
const MAX_TITLE_LINES: usize = 10;
const SAMPLED_ROWS: usize = 30;
const SAMPLE_BYTES: usize = 64 << 10;
const MAX_COLUMNS_COMPARED: usize = 64;

pub struct Table {
    pub rows: usize,
    header: usize,
    separator: u8,
}

fn records(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(separator)
        .quoting(separator != b'|')
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// Returns how many columns the table has that starts this text, if one does.
fn width(text: &str, separator: u8) -> Option<usize> {
    let rows: Vec<_> = records(&text[..text.floor_char_boundary(SAMPLE_BYTES)], separator)
        .into_records()
        .take(SAMPLED_ROWS)
        .map_while(Result::ok)
        .collect();
    let (header, rows) = rows.split_first()?;
    let is_name = |cell: &&str| {
        cell.len() < 80
            && cell.split_whitespace().count() < 9
            && !cell.contains(['{', '='])
            && !(cell.contains(':') && (cell.contains(": ") || cell.contains(char::is_numeric)))
    };
    // A spreadsheet pads its title, or the names of groups of columns, with empty cells.
    let filled =
        |row: &csv::StringRecord| row.iter().filter(|cell| !cell.trim().is_empty()).count();
    let is_title = filled(header) < 2 || 2 * filled(header) <= filled(rows.first()?);
    let has_names = header.iter().filter(is_name).count() * 10 >= header.len() * 9;
    let fitting = rows.iter().filter(|row| row.len() == header.len()).count();
    // Numbered lines have two columns too, and so have lines that all end alike.
    let has_two = header.len() == 2
        && header
            .iter()
            .all(|cell| cell.trim().starts_with(char::is_alphabetic) && cell.len() < 30);
    ((header.len() > 2 || has_two)
        && has_names
        && !is_title
        && rows.len() >= 4
        && fitting * 10 >= rows.len() * 9)
        .then_some(header.len())
}

pub fn read(text: &str) -> Option<Passages<'_>> {
    let starts = lines(text).filter(|(_, line)| !line.trim().is_empty()).take(MAX_TITLE_LINES + 1);
    let widest = |(start, line): (usize, &str)| {
        let separators = [b',', b';', b'\t', b'|']
            .into_iter()
            .filter(|separator| line.as_bytes().contains(separator));
        Some((
            start,
            separators
                .filter_map(|separator| Some((width(&text[start..], separator)?, separator)))
                .max()?,
        ))
    };
    let (start, (mut width, separator)) =
        starts.filter(|(_, line)| line.len() < SAMPLE_BYTES).find_map(widest)?;

    let manner = Manner { kind: Kind::Table, nearness: (0.0, 0.0), pull: (0.05, 0.05) };
    let mut passages = Passages::new(text, manner);
    if start > 0 {
        passages.push(Unit::default());
    }
    let header = passages.units.len();
    let heading = |start| Unit { start, is_heading: true, prior: 0.9, ..Unit::default() };
    passages.units.push(heading(start));
    let (mut reader, mut record) = (records(&text[start..], separator), csv::ByteRecord::new());
    let (mut rows, mut misfits, mut parent) = (0, 0, header);
    reader.read_byte_record(&mut record).ok()?;
    while reader.read_byte_record(&mut record).ok()? {
        let row = text
            .get(start + usize::try_from(record.position()?.byte()).ok()?..)?
            .trim_start_matches(['\r', '\n']);
        let is_rule = || {
            record.as_slice().iter().all(|byte| b"-: ".contains(byte))
                // Further down, single dashes are empty values.
&& record.iter().any(|cell| cell.iter().filter(|&&byte| byte == b'-').count() > 2 * usize::from(rows > 0))
        };
        if record.as_slice().len() > SAMPLE_BYTES {
            return None;
        }
        let start = text.len() - row.len();
        let follows_blank = ["\n\n", "\n\r\n"].iter().any(|blank| text[..start].ends_with(blank));
        let is_in_words = || !record.as_slice().iter().any(u8::is_ascii_digit);
        // Several tables must not pass under one header.
        if rows > 0 && separator == b'|' && is_rule() {
            (width, parent) = (record.len(), passages.units.len() - 1);
            passages.units[parent] = heading(passages.units[parent].start);
        } else if follows_blank && separator != b'|' && record.len() > 1 && is_in_words() {
            (width, parent) = (record.len(), passages.push(heading(start)));
        } else if rows > 0 || !is_rule() {
            (rows, misfits) = (rows + 1, misfits + usize::from(record.len() != width));
            passages.push(Unit { start, parent: Some(parent), ..Unit::default() });
        }
    }
    passages.table = (parent == header).then_some(Table { rows, header, separator });
    // Otherwise it is a document that only begins with a table.
    (misfits * 50 <= rows).then_some(passages)
}

impl Table {
    pub fn relevance(&self, rows: &Passages<'_>, query: &str, matches: &Matches) -> Vec<f32> {
        let mut scores = matches.totals();
        // It is shown anyway, and names what every row has.
        let names_columns = std::mem::take(&mut scores[self.header]) > 0.0;
        if let Some(wish) = Wish::in_query(query) {
            wish.lift(self.columns(rows, query), &mut scores);
        }
        if names_columns {
            scores[self.header] = 0.1;
        }
        scores
    }

    fn columns(&self, rows: &Passages<'_>, query: &str) -> Vec<Column> {
        let start = rows.span(self.header).start;
        let mut records =
            records(&rows.source[start..], self.separator).into_records().map_while(Result::ok);
        let names = records.next().unwrap_or_default();
        let affinities =
            scan(Engine::Bm25, query, None, names.len(), |column| names[column].into()).totals();
        let mut columns: Vec<_> = affinities
            .into_iter()
            .take(MAX_COLUMNS_COMPARED)
            .map(|affinity| Column { affinity, values: Vec::new() })
            .collect();
        // "510,243" is a whole number only if its whole column can be read that way.
        let mut grouped = vec![Some(Vec::new()); columns.len()];
        let (mut unit, notation) = (self.header, Notation::of(rows.source, self.separator == b';'));
        for record in records {
            let at = start + record.position().map_or(0, |position| position.byte() as usize) + 2;
            unit += rows.units[unit + 1..].iter().take_while(|row| row.start <= at).count();
            for ((column, grouped), cell) in columns.iter_mut().zip(&mut grouped).zip(&record) {
                let value = notation.value_of(cell);
                column.values.extend(value.map(|value| (value, unit)));
                match grouped.as_mut().and_then(|values| Some((values, in_thousands(cell)?))) {
                    Some((values, whole)) => values.push((whole, unit)),
                    None if value.is_some() => *grouped = None,
                    None => {}
                }
            }
        }
        for (column, grouped) in columns.iter_mut().zip(grouped) {
            grouped.into_iter().for_each(|values| column.values = values);
        }
        columns.retain(|column| 2 * column.values.len() > self.rows);
        columns
    }
}
