#include "base/xml.h"

#include <expat.h>
#include <limits.h>
#include <string.h>

typedef struct Builder {
        XML_Parser parser;
        bool refused;
        size_t n_elements;
        size_t depth;
        Xml *root;
        Xml *open[XML_DEPTH_MAX];
        Xml **tail; /* where the next element goes */

        /* The text since the last tag, which expat hands over in pieces. */
        char *text;
        size_t size, capacity;
} Builder;

static void builder_refuse(Builder *b) {
        b->refused = true;
        XML_StopParser(b->parser, XML_FALSE);
}

static void on_start(void *userdata, const char *name, const char **attributes) {
        Builder *b = userdata;

        if (b->refused || b->depth == XML_DEPTH_MAX || ++b->n_elements > XML_ELEMENTS_MAX) {
                builder_refuse(b);
                return;
        }

        size_t size = strlen(name) + 1;
        Xml *element = xcalloc(1, sizeof(Xml) + size);
        memcpy(element->name, name, size);
        *b->tail = b->open[b->depth++] = element;
        b->tail = &element->children;
        b->size = 0;
}

static void on_end(void *userdata, const char *name) {
        Builder *b = userdata;

        if (b->refused)
                return;

        Xml *element = b->open[--b->depth];
        if (!element->children && b->size > 0)
                element->text = xmemdup(b->text, b->size);
        b->tail = &element->next;
        b->size = 0;
}

static void on_text(void *userdata, const char *text, int length) {
        size_t size = (size_t) length;
        Builder *b = userdata;

        if (b->size + size >= b->capacity) {
                b->capacity = 2 * (b->size + size) + 1;
                b->text = xrealloc(b->text, b->capacity);
        }
        memcpy(b->text + b->size, text, size);
        b->size += size;
}

static void on_doctype(void *userdata, const char *name, const char *system, const char *public, int has_subset) {
        builder_refuse(userdata);
}

Xml *xml_parse(const char *text, size_t size) {
        Builder b = { .parser = XML_ParserCreate(NULL), .tail = &b.root };
        if (!b.parser)
                abort();

        XML_SetUserData(b.parser, &b);
        XML_SetElementHandler(b.parser, on_start, on_end);
        XML_SetCharacterDataHandler(b.parser, on_text);
        XML_SetStartDoctypeDeclHandler(b.parser, on_doctype);
        bool whole = size <= INT_MAX && XML_Parse(b.parser, text, (int) size, XML_TRUE) == XML_STATUS_OK && !b.refused;
        XML_ParserFree(b.parser);
        free(b.text);

        if (!whole)
                xml_free(TAKE_PTR(b.root));
        return b.root;
}

void xml_free(Xml *xml) {
        while (xml) {
                Xml *next = xml->next;

                xml_free(xml->children);
                free(xml->text);
                free(xml);
                xml = next;
        }
}

const Xml *xml_at(const Xml *xml, const char *path) {
        while (xml && *path) {
                size_t n = strcspn(path, "/");

                xml = xml->children;
                while (xml && (strncmp(xml->name, path, n) != 0 || xml->name[n] != '\0'))
                        xml = xml->next;
                path += n + (path[n] == '/');
        }
        return xml;
}

const char *xml_string(const Xml *xml, const char *path) {
        xml = xml_at(xml, path);
        if (!xml)
                return NULL;
        return xml->text ? xml->text : "";
}

bool xml_text(char *buffer, size_t size, const Xml *xml, const char *path) {
        const char *text = xml_string(xml, path);

        if (!isempty(text) && text_set(buffer, size, text))
                return true;
        buffer[0] = '\0';
        return false;
}

const Xml *xml_first(const Xml *xml, const char *path) {
        xml = xml_at(xml, path);
        return xml ? xml->children : NULL;
}
