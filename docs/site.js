// GitHub needs a bar in a table's code to be escaped, and the site's Markdown keeps the backslash.
for (const code of document.querySelectorAll("td code")) {
  code.textContent = code.textContent.replaceAll("\\|", "|");
}
