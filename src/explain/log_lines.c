#include "log_lines.h"

#include <string.h>

enum {
    ESCAPE_NONE,
    ESCAPE_BEGUN,
    ESCAPE_PARAMETERS, /* ESC [ ... up to a letter */
    ESCAPE_STRING,     /* ESC ] ... up to a bell or another ESC */
    ESCAPE_LONGEST = 256,
    ESC = 0x1b,
};

static void hand_over(line_splitter *splitter, size_t to) {
    splitter->text[splitter->length] = '\0';
    log_line line = {splitter->text, splitter->length, splitter->from, to, splitter->newlines + 1};
    splitter->take(splitter->context, &line);
}

static void end_line(line_splitter *splitter) {
    if (splitter->length > 0)
        hand_over(splitter, splitter->length);
    splitter->length = splitter->from = 0;
    splitter->escape = ESCAPE_NONE;
}

static void end_piece(line_splitter *splitter) {
    const size_t kept = 2 * LINE_REACH;
    hand_over(splitter, LINE_CAPACITY - LINE_REACH);
    memmove(splitter->text + LINE_HEAD, splitter->text + LINE_CAPACITY - kept, kept);
    splitter->length = LINE_HEAD + kept;
    splitter->from = LINE_HEAD + LINE_REACH;
}

static void skip_escape(line_splitter *splitter, unsigned char byte) {
    int next = splitter->escape;
    if (next == ESCAPE_BEGUN)
        next = byte == '['   ? ESCAPE_PARAMETERS
               : byte == ']' ? ESCAPE_STRING
               : byte == '(' ? ESCAPE_BEGUN
                             : ESCAPE_NONE;
    else if (next == ESCAPE_PARAMETERS ? byte >= '@' : byte == '\a')
        next = ESCAPE_NONE;
    splitter->escape = ++splitter->escape_length < ESCAPE_LONGEST ? next : ESCAPE_NONE;
}

/* Web pages and chat programs put these in place of the ASCII that a library printed. */
static void straighten(line_splitter *splitter) {
    unsigned char *end = (unsigned char *)splitter->text + splitter->length;
    if (splitter->length >= 2 && end[-2] == 0xc2 && end[-1] == 0xa0) {
        end[-2] = ' ';
        splitter->length -= 1;
    } else if (splitter->length >= 3 && end[-3] == 0xe2 && end[-2] == 0x80 &&
               (end[-1] & 0xfa) == 0x98) {
        end[-3] = end[-1] & 4 ? '"' : '\'';
        splitter->length -= 2;
    } else if (splitter->length == 3 && memcmp(end - 3, "\xef\xbb\xbf", 3) == 0) {
        splitter->length = 0;
    }
}

static void take_byte(line_splitter *splitter, unsigned char byte) {
    if (byte == '\n' || byte == '\r') {
        end_line(splitter);
        splitter->newlines += byte == '\n';
    } else if (byte == ESC) {
        splitter->escape = ESCAPE_BEGUN;
        splitter->escape_length = 0;
    } else if (byte == '\0') {
        return; /* a hole left by a crash, or half of a UTF-16 character */
    } else if (splitter->escape != ESCAPE_NONE) {
        skip_escape(splitter, byte);
    } else {
        splitter->text[splitter->length++] = (char)(byte == '\t' ? ' ' : byte);
        if (byte >= 0x80)
            straighten(splitter);
    }
}

/* Bytes that end a line, start an escape, or may end a character that `straighten` replaces. */
static const bool needs_care[256] = {
    [0] = true,    ['\t'] = true, ['\n'] = true, ['\r'] = true, [ESC] = true,  [0x98] = true,
    [0x99] = true, [0x9c] = true, [0x9d] = true, [0xa0] = true, [0xbf] = true,
};

/* Printable ASCII, which is nearly all of any log, goes a word at a time. */
static size_t copy_plain(line_splitter *splitter, const unsigned char *bytes, size_t length) {
    const uint64_t ones = 0x0101010101010101u;
    size_t room = LINE_CAPACITY - splitter->length;
    size_t limit = length < room ? length : room;
    char *to = splitter->text + splitter->length;
    size_t copied = 0;
    for (uint64_t word; copied + sizeof word <= limit; copied += sizeof word) {
        memcpy(&word, bytes + copied, sizeof word);
        if ((word | (word - ' ' * ones)) & (0x80 * ones))
            break;
        memcpy(to + copied, &word, sizeof word);
    }
    for (; copied < limit && !needs_care[bytes[copied]]; copied++)
        to[copied] = (char)bytes[copied];
    splitter->length += copied;
    return copied;
}

void lines_feed(line_splitter *splitter, const void *bytes, size_t length) {
    const unsigned char *next = bytes;
    while (length > 0) {
        size_t used = 1;
        if (splitter->escape == ESCAPE_NONE && !needs_care[*next])
            used = copy_plain(splitter, next, length);
        else
            take_byte(splitter, *next);
        next += used;
        length -= used;
        if (splitter->length == LINE_CAPACITY)
            end_piece(splitter);
    }
}

void lines_finish(line_splitter *splitter) {
    end_line(splitter);
    splitter->newlines = 0;
}
