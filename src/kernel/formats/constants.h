// The specialisation constants of every shader that reads weights. A kernel leaves these two ids free.
#ifndef SCORIA_FORMATS_CONSTANTS_H
#define SCORIA_FORMATS_CONSTANTS_H

#define WIDE_ROWS_CONSTANT 15
#define CODEBOOK_WORDS_CONSTANT 19

#endif
