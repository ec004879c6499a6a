// Writes a large file to read: several scripts, Windows line ends, a byte order mark, and one answer.
import { writeFileSync } from "node:fs";

const notes = [
  "The nightly backup finished and was verified against its checksum.",
  "Der Zwischenspeicher wurde geleert, die Größe ist unverändert.",
  "東京のサーバーを再起動しました。問題はありません。",
  'The on-call rota changed 🎉; see "rota\\current.txt".',
  "A replica fell behind, and caught up within the hour.",
];
const lines = Array.from({ length: 2400 }, (_, day) => `Day ${day}: ${notes[day % notes.length]}`);
lines[1337] = "Day 1337: The signing key is rotated every 45 days, by the job keyroll-prod.";
writeFileSync(process.argv[2], `\ufeff${lines.join("\r\n")}`);
